//! Links the release binary so that each process keeps less of it resident. Nothing else depends on this.

use std::env::var;
use std::process::Command;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=link");
    let is = |name, value: &str| var(name).is_ok_and(|actual| actual == value);
    // Some linkers, such as mold, take no such script.
    let own_linker =
        var("RUSTC_LINKER").is_ok() || var("CARGO_ENCODED_RUSTFLAGS").is_ok_and(|flags| flags.contains("fuse-ld"));
    if !is("PROFILE", "release") || !is("CARGO_CFG_TARGET_OS", "linux") || var("HOST") != var("TARGET") || own_linker {
        return Ok(());
    }
    // Cargo keeps this path right when the checkout is moved.
    let script = format!("{}/layout.ld", var("OUT_DIR")?);
    std::fs::write(&script, include_str!("layout.ld"))?;
    println!("cargo::rustc-link-arg-bins=-T{script}");
    // Every start reads all relocations, and packed they are a hundredth of the size.
    if glibc_minor_version().is_some_and(|minor| minor >= 36) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
    Ok(())
}

fn glibc_minor_version() -> Option<u32> {
    let told = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout;
    str::from_utf8(&told).ok()?.trim().split('.').nth(1)?.parse().ok()
}
