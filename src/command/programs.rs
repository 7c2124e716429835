//! What well-known programs make of their arguments. Lists are separated by white space.
//!
//! An option that is missing here is read both with a value and without, so a gap refuses a safe command sooner than it
//! accepts an unsafe one. A name may have several entries, and all of them apply.

pub struct Program {
    names: &'static str,
    pub operands: Operands,
    /// Options with no value.
    pub flags: &'static str,
    /// Options whose value, if any, is in the same word.
    pub attached: &'static str,
    /// Options whose value is data.
    pub values: &'static str,
    /// Options with two values, both data.
    pub pairs: &'static str,
    /// Options whose value holds or names code.
    pub code: &'static str,
    /// Options that give the script. For a wrapper, options that make its command script text.
    pub script: &'static str,
    pub script_ends_options: bool,
    /// Whether the operand that gives the script is the name of a file.
    pub script_is_file: bool,
    pub options_follow_operands: bool,
    /// Whether `-ab` is `-a -b`.
    pub clusters: bool,
    /// How this program takes an item as data.
    pub advice: &'static str,
}

#[derive(Clone, Copy)]
pub enum Operands {
    /// No argument is ever code.
    Inert,
    Data,
    /// The first is a script or its name, unless an option gave that.
    Script,
    /// All but the first few are code.
    Code {
        after: usize,
    },
    /// All but the first few are a command that it runs.
    Command {
        after: usize,
    },
    /// A command to which it adds its standard input.
    CommandWithInput,
    Subcommand(&'static [Program]),
    Shell,
    Find,
}

pub fn lists(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

/// `/usr/bin/python3.12` is `python`.
pub fn base_name(path: &str) -> String {
    let name = path.rsplit('/').next().unwrap_or(path).to_lowercase();
    name.trim_end_matches(".exe").trim_end_matches(|c: char| c.is_ascii_digit() || ".-".contains(c)).to_owned()
}

pub fn named(table: &'static [Program], path: &str) -> impl Iterator<Item = &'static Program> + use<> {
    let name = base_name(path);
    table.iter().filter(move |program| lists(program.names, &name))
}

pub fn is_known(path: &str) -> bool {
    named(PROGRAMS, path).next().is_some()
}

const fn program(names: &'static str, operands: Operands) -> Program {
    Program {
        names,
        operands,
        flags: "",
        attached: "",
        values: "",
        pairs: "",
        code: "",
        script: "",
        script_ends_options: false,
        script_is_file: false,
        options_follow_operands: false,
        clusters: true,
        advice: "",
    }
}

/// Takes options anywhere, as GNU's getopt does.
const fn tool(names: &'static str, operands: Operands) -> Program {
    Program { options_follow_operands: true, ..program(names, operands) }
}

const fn interpreter(names: &'static str) -> Program {
    Program { script_is_file: true, ..program(names, Operands::Script) }
}

const fn wrapper(names: &'static str, after: usize) -> Program {
    program(names, Operands::Command { after })
}

const SQL_ADVICE: &str =
    r#"[python3, -c, 'import sys; ...; db.execute("insert into t values (?)", sys.argv[1:])', "{}"]"#;
const REMOTE_ADVICE: &str = r#"[ssh, HOST, 'IFS= read -r item; gzip -- "$item"'], which reads standard input"#;

const IN_CONTAINER: Program = Program {
    flags: "-d -i -t -T -P -q --detach --interactive --tty --rm --init --privileged --read-only --quiet",
    values: "-e -v -w -u -p -l -m -h --env --volume --mount --workdir --user --name --label --network --env-file",
    code: "--entrypoint --health-cmd",
    ..wrapper("run exec create", 1)
};

#[rustfmt::skip]
pub const PROGRAMS: &[Program] = &[
    program(
        "cp mv ln rm rmdir mkdir touch cat tac ls stat file du wc head tail cut tr tee echo printf test basename dirname \
         realpath readlink chmod chown chgrp cmp diff grep egrep fgrep gzip gunzip zcat bzip xz zstd zip unzip base md5sum \
         sha1sum sha256sum sha512sum shasum cksum dd sleep true false logger notify-send pdftotext",
        Operands::Inert,
    ),

    // Shells and interpreters.
    Program { values: "--rcfile --init-file --emulate",
        ..program("sh ash dash bash rbash zsh ksh mksh pdksh oksh lksh yash posh hush csh tcsh", Operands::Shell) },
    Program { flags: "-i -l -n -N -P", code: "-C --init-command", script: "-c --command", ..interpreter("fish nu elvish xonsh") },
    Program { flags: "-NoProfile -NoLogo -NonInteractive", script: "-File -file -f", script_ends_options: true, clusters: false,
        advice: r#"[pwsh, -File, SCRIPT, "{}"]"#, ..program("pwsh powershell cmd", Operands::Code { after: 0 }) },
    Program { flags: "-b -B -d -E -i -I -O -P -q -R -s -S -u -v -x", values: "-W -X", script: "-c -m", script_ends_options: true,
        advice: r#"[python3, -c, 'import sys; print(sys.argv[1])', "{}"]"#, ..interpreter("python pypy ipython micropython jython") },
    Program { flags: "-a -c -l -n -p -s -S -t -T -u -U -w -W -X -0 -1 -2 -3 -4 -5 -6 -7", attached: "-i -C -x",
        code: "-M -m -I -F", script: "-e -E", advice: "[perl, -e, 'print $ARGV[0]', --, \"{}\"]", ..interpreter("perl raku") },
    Program { flags: "-a -c -d -l -n -p -s -S -v -w -0 --yjit --jit", attached: "-i -W -F -x", values: "-C -E", code: "-r -I",
        script: "-e", advice: "[ruby, -e, 'puts ARGV[0]', --, \"{}\"]", ..interpreter("ruby jruby") },
    Program { flags: "-p --print --enable-source-maps --expose-gc --trace-warnings --experimental-strip-types",
        attached: "--max-old-space-size --env-file", code: "-r --require --import --loader", script: "-e --eval",
        advice: "[node, -e, 'console.log(process.argv[1])', --, \"{}\"]", ..interpreter("node nodejs bun tsx ts-node qjs") },
    Program { code: "-p -pe --print", ..program("node nodejs", Operands::Data) },
    program("deno bun", Operands::Subcommand(&[
        Program { flags: "-A -p -q --print --allow-all --allow-read --allow-write --allow-net --allow-env --allow-run",
            ..program("run eval", Operands::Script) },
    ])),
    Program { flags: "-n -q", code: "-d -c -B -E", script: "-r -R -f -F", ..interpreter("php") },
    Program { flags: "-i -q -W --vanilla --quiet --slave", code: "-l -L", script: "-e -E --eval",
        ..interpreter("lua luajit rscript julia groovy scala elixir osascript tclsh wish racket") },
    Program { script: "-c -f -s", ..interpreter("expect guile") },
    Program { code: "-e --eval -f --file", ..tool("r octave octave-cli sbcl", Operands::Data) },
    Program { script: "-c", script_ends_options: true, ..program("gnuplot", Operands::Code { after: 0 }) },
    Program { code: "-jar -cp -classpath --class-path", clusters: false, ..program("java", Operands::Data) },

    // Small languages.
    Program { flags: "-b -c -n -M -N -O -P -S --posix --csv --sandbox", values: "-F -v --assign --field-separator",
        code: "-i -l --include --load", script: "-f -e -E --file --source --exec",
        advice: r#"[awk, -v, "item={}", 'index($0, item)', FILE]"#, ..program("awk gawk mawk nawk goawk original-awk", Operands::Script) },
    Program { flags: "-n -r -E -s -u -z --quiet --silent --regexp-extended --null-data --separate --posix --sandbox",
        attached: "-i --in-place", values: "-l", script: "-e -f --expression --file",
        advice: r#"[awk, -v, "item={}", '{ gsub(/old/, item); print }', FILE]"#, ..tool("sed gsed", Operands::Script) },
    Program { flags: "-a -c -C -e -f -i -j -M -n -P -r -R -s -S -y --args --jsonargs --compact-output --exit-status --from-file \
        --inplace --join-output --null-input --raw-input --raw-output --seq --slurp --sort-keys --stream --tab",
        values: "-o -p --indent", pairs: "--arg --argjson --slurpfile --rawfile", code: "-L --expression",
        advice: r#"[jq, --arg, item, "{}", '.[$item]', FILE]"#, ..tool("jq gojq jaq yq", Operands::Script) },
    program("yq", Operands::Subcommand(&[Program { flags: "-i -n -P -r", ..tool("e eval ea eval-all", Operands::Script) }])),
    Program { values: "-C -j --directory", ..tool("make gmake", Operands::Code { after: 0 }) },
    Program { code: "-e -f --expression --file", ..tool("bc dc", Operands::Data) },
    Program { code: "-c -S -u --cmd", ..tool("vi vim nvim ex", Operands::Data) },
    Program { code: "-l -f -x -ex -iex --eval --load --script --eval-command", clusters: false,
        ..tool("emacs gdb", Operands::Data) },
    Program { code: "-c", clusters: false, ..tool("gs", Operands::Data) },

    // Databases.
    Program { values: "-d -h -p -U -v -o -F -P", code: "-c -f --command --file",
        advice: r#"[psql, -v, "item={}", -f, FILE], with :'item' in the file"#, ..tool("psql", Operands::Data) },
    Program { values: "-D -h -P -u -S", attached: "-p", code: "-e --execute --init-command", advice: SQL_ADVICE,
        ..tool("mysql mariadb", Operands::Data) },
    Program { flags: "-bail -batch -csv -header -json -line -list -noheader -readonly", values: "-separator -newline -nullvalue",
        code: "-c -s -f -cmd -init --cmd --init", clusters: false, advice: SQL_ADVICE, ..tool("sqlite duckdb", Operands::Code { after: 1 }) },
    Program { code: "-e -f -i -q -Q --eval --execute --file --query", clusters: false, advice: SQL_ADVICE,
        ..tool("mongo mongosh cqlsh clickhouse clickhouse-client clickhouse-local sqlcmd trino spark-sql hive beeline", Operands::Data) },
    Program { values: "-h -p -n -a -u", code: "--eval",
        ..program("redis-cli valkey-cli", Operands::Subcommand(&[program("eval eval_ro", Operands::Script)])) },

    // Programs that hand their operands to a shell.
    Program { flags: "-4 -6 -A -a -C -f -g -K -k -N -n -q -T -t -v -X -x -Y", values: "-b -c -E -i -J -l -L -m -p -R",
        code: "-o -F", advice: REMOTE_ADVICE, ..tool("ssh rsh autossh mosh dbclient", Operands::Code { after: 1 }) },
    Program { flags: "-l -m -p --login", code: "-c -s --command --session-command --shell",
        ..tool("su sg", Operands::Code { after: 1 }) },
    Program { values: "-n --interval", ..program("watch eval parallel sem tmux hyperfine", Operands::Code { after: 0 }) },
    program("adb vagrant", Operands::Subcommand(&[program("shell exec-out ssh", Operands::Code { after: 0 })])),
    Program { code: "-c --command --session-command --run", ..tool("script runuser nix-shell", Operands::Data) },
    Program { values: "-f -C -T -X", code: "-I -F --to-command --use-compress-program --checkpoint-action --rsh-command --info-script",
        flags: "--checkpoint", ..tool("tar gtar bsdtar", Operands::Data) },
    Program { code: "-e --rsh --rsync-path", ..tool("rsync", Operands::Data) },
    Program { values: "-i -P", code: "-o -F -S", ..tool("scp sftp", Operands::Data) },
    Program { values: "-C --git-dir --work-tree", code: "-c --exec-path", ..program("git", Operands::Subcommand(&[
        Program { values: "-b -o", code: "-c -u --config --upload-pack", ..tool("clone", Operands::Data) },
        tool("add commit tag mv rm log show", Operands::Data),
    ])) },

    // Programs that run a command.
    Program { flags: "-i -0 -v --ignore-environment", values: "-u -C --unset --chdir", script: "-S --split-string", ..wrapper("env", 0) },
    Program { flags: "-v --foreground --preserve-status --verbose", values: "-k -s --kill-after --signal", ..wrapper("timeout gtimeout", 1) },
    Program { values: "-n -c -i -o -e --adjustment", flags: "-t", ..wrapper("nice ionice stdbuf", 0) },
    Program { flags: "-a -p -v --verbose", values: "-f -o --format --output", ..wrapper("time", 0) },
    Program { flags: "-c -f -g -s -w --fork --wait", ..wrapper("nohup setsid exec command busybox toybox tini dumb-init catatonit chronic \
        unbuffer eatmydata fakeroot caffeinate torsocks proxychains", 0) },
    Program { flags: "-A -b -E -H -k -n -P -S --preserve-env --non-interactive", values: "-u -g -D --user --group --chdir",
        script: "-s -i --shell --login", ..wrapper("sudo doas", 0) },
    Program { flags: "-s -x -e -n -o -u -F --shared --exclusive --nonblock --close", values: "-w -E --wait --timeout",
        script: "-c --command", ..tool("flock", Operands::Command { after: 1 }) },
    Program { flags: "-a -b -c -f -i -o -r --cpu-list", ..wrapper("chroot taskset chrt gosu su-exec setuidgid envdir faketime lockf", 1) },
    Program { flags: "-a -f -q -r --quiet --fork --scope --wait --pipe", values: "-o -u",
        ..wrapper("runuser strace ltrace valgrind unshare nsenter setpriv prlimit numactl chpst systemd-run firejail xvfb-run \
        sshpass pkexec srun mpirun mpiexec", 0) },
    Program { flags: "-y --yes", code: "-p --package --from --with", script: "-c --call", ..wrapper("npx bunx uvx", 0) },
    Program { flags: "-0 -p -r -t -x --null --no-run-if-empty --verbose", attached: "-i -e -l --replace",
        values: "-a -d -E -I -J -L -n -P -s", ..program("xargs gxargs", Operands::CommandWithInput) },
    program("find gfind", Operands::Find),
    program("uv poetry pipenv pdm hatch pipx conda mamba micromamba pixi bundle npm pnpm yarn", Operands::Subcommand(&[
        Program { flags: "-q --quiet --frozen --locked", values: "-n --name", script: "-c --call", ..wrapper("run exec", 0) },
    ])),
    program("docker podman nerdctl docker-compose apptainer singularity", Operands::Subcommand(&[
        IN_CONTAINER,
        program("container compose", Operands::Subcommand(&[IN_CONTAINER])),
    ])),
    Program { values: "-n --namespace --context --kubeconfig", ..program("kubectl oc lxc incus", Operands::Subcommand(&[
        Program { flags: "-i -t -q --stdin --tty --quiet --rm --command --attach", values: "-c -n --container --namespace --image --env",
            ..tool("exec run debug rsh", Operands::Command { after: 1 }) },
    ])) },
    program("prodcon", Operands::Subcommand(&[
        Program { values: "--zookeeper --permits --timeout --members",
            ..tool("lock semaphore double-barrier", Operands::Command { after: 1 }) },
    ])),
];
