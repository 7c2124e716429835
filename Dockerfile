# One static binary in an empty image. It is built natively, so the same file serves amd64 and arm64.
FROM docker.io/library/rust:1.100-trixie AS build
WORKDIR /src
COPY . .
# Naming the target keeps the static flag off build scripts and macros, which cannot be static.
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    target=$(rustc --print host-tuple) && \
    cargo build --locked --release --target "$target" --config 'build.rustflags = ["-C", "target-feature=+crt-static"]' && \
    cp "target/$target/release/prodcon" /prodcon

FROM scratch
LABEL org.opencontainers.image.title=prodcon org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /prodcon /prodcon
USER 65532:65532
ENTRYPOINT ["/prodcon"]
