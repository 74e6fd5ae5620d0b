"""Package managers and compilers, unmodified and offline, with the default policy."""

import hashlib
import json
import tarfile
import zipfile

from harness import PATH, SandboxTest, both_platforms, needs

JAVA = """
import java.util.concurrent.*;
import java.util.stream.*;
public class Main {
    public static void main(String[] arguments) throws Exception {
        ExecutorService pool = Executors.newFixedThreadPool(8);
        long total = 0;
        Callable<Long> job = () -> LongStream.range(0, 1000000).boxed()
            .collect(Collectors.toList()).stream().reduce(0L, Long::sum);
        for (Future<Long> part : pool.invokeAll(java.util.Collections.nCopies(8, job)))
            total += part.get();
        pool.shutdown();
        System.gc();
        System.out.println(total + " " + new ProcessBuilder("false").start().waitFor());
    }
}
"""

GO = """package main

import "fmt"

func sum(count int) (total int) {
    results := make(chan int)
    for i := 0; i < count; i++ {
        go func(value int) { results <- value }(i)
    }
    for i := 0; i < count; i++ {
        total += <-results
    }
    return
}

func main() { fmt.Println(sum(1000)) }
"""

GO_TEST = """package main

import "testing"

func TestSum(t *testing.T) {
    if sum(4) != 6 {
        t.Fail()
    }
}
"""

RUST = 'fn main() { println!("{}", std::thread::spawn(|| env!("ANSWER")).join().unwrap()); }'


@both_platforms
class Toolchains(SandboxTest):
    def build(self, script):
        return self.sh(script, timeout=900)

    @needs("java", "javac")
    def test_java_compiles_and_runs_a_threaded_program(self):
        self.write("Main.java", JAVA)
        self.assertEqual(self.build("javac Main.java; java Main"), "3999996000000 1\n")

    @needs("go")
    def test_go_builds_and_tests(self):
        self.write("go.mod", "module sample\n\ngo 1.16\n")
        self.write("main.go", GO)
        self.write("main_test.go", GO_TEST)
        self.assertRegex(self.build("go build; ./sample; go test"), r"^499500\nPASS\nok\s+sample")

    @needs("cargo")
    def test_cargo_builds_with_a_build_script(self):
        self.write("Cargo.toml", '[package]\nname = "sample"\nversion = "0.1.0"\n')
        self.write("build.rs", 'fn main() { println!("cargo:rustc-env=ANSWER=42"); }')
        self.write("src/main.rs", RUST)
        script = "cargo build --offline; target/debug/sample; cargo build --offline -v 2>&1"
        self.assertRegex(self.build(script), r"^42\n\s+Fresh sample")

    def assert_builds_from_the_cache(self, script, tools):
        """The host's cache under `tools` is all that the guest has, and stays as it is."""

        def home():
            return {path: path.lstat().st_ctime_ns for path in self.home.rglob("*")}

        self.env["PATH"] = f"{self.mkdir(tools / 'bin')}:{PATH}"
        before = home()
        self.assertEqual(self.build(script), "42\n")
        self.assertEqual(home(), before)

    @needs("go")
    def test_go_unpacks_a_module_from_the_users_cache(self):
        module = "module example.invalid/answer\n"
        cached = self.home / "go/pkg/mod/cache/download/example.invalid/answer/@v"
        self.write(cached / "v1.0.0.mod", module)
        with zipfile.ZipFile(self.write(cached / "v1.0.0.zip", ""), "w") as archive:
            archive.writestr("example.invalid/answer@v1.0.0/go.mod", module)
            archive.writestr("example.invalid/answer@v1.0.0/a.go", "package answer; const N = 42")
        self.write("go.mod", "module sample\ngo 1.16\nrequire example.invalid/answer v1.0.0\n")
        main = 'package main; import "example.invalid/answer"; func main() { println(answer.N) }'
        self.write("main.go", main)
        script = "GOPROXY=off GONOSUMDB='*' go build -mod=mod; ./sample 2>&1"
        self.assert_builds_from_the_cache(script, self.home / "go")

    @needs("cargo")
    def test_cargo_unpacks_a_crate_into_the_users_cache(self):
        registry = self.home / ".cargo/registry/local"
        manifest = '[package]\nname = "{}"\nversion = "1.0.0"\n'
        self.write(self.root / "answer/Cargo.toml", manifest.format("answer"))
        self.write(self.root / "answer/src/lib.rs", "pub const N: u8 = 42;")
        crate = self.write(registry / "answer-1.0.0.crate", "")
        with tarfile.open(crate, "w:gz") as archive:
            archive.add(self.root / "answer", "answer-1.0.0")
        entry = {"name": "answer", "vers": "1.0.0", "deps": [], "features": {}}
        entry["cksum"] = hashlib.sha256(crate.read_bytes()).hexdigest()
        self.write(registry / "index/an/sw/answer", json.dumps(entry))
        self.write(self.home / ".cargo/.package-cache", "")
        sources = f'crates-io.replace-with = "local"\nlocal.local-registry = "{registry}"\n'
        self.write(".cargo/config.toml", f"[source]\n{sources}")
        self.write("Cargo.toml", manifest.format("sample") + '[dependencies]\nanswer = "1"\n')
        self.write("src/main.rs", 'extern crate answer; fn main() { println!("{}", answer::N); }')
        script = "cargo run -q --offline; test -d ~/.cargo/registry/src"
        self.assert_builds_from_the_cache(script, self.home / ".cargo")

    @needs("node", "npm")
    def test_npm_installs_a_tarball(self):
        package = {"name": "sample", "version": "1.0.0", "bin": {"sample": "cli.js"}}
        package["scripts"] = {"postinstall": "echo 42 > answer.json"}
        self.write("sample/package.json", json.dumps(package))
        self.write("sample/cli.js", "#!/usr/bin/env node\nconsole.log(require('./answer.json'))")
        self.write("package.json", "{}")
        script = """
            npm pack --offline ./sample >&2
            npm install --offline --no-audit ./sample-1.0.0.tgz >&2
            node_modules/.bin/sample
        """
        self.assertEqual(self.build(script), "42\n")

    def test_pip_installs_a_wheel_in_a_venv(self):
        if self.native("python3", "-c", "import ensurepip").returncode:
            self.skipTest("not installed: python3-venv")
        information = {
            "METADATA": "Metadata-Version: 2.1\nName: sample\nVersion: 1.0\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "entry_points.txt": "[console_scripts]\nsample = sample:main\n",
            "RECORD": "",
        }
        with zipfile.ZipFile(self.write("sample-1.0-py3-none-any.whl", ""), "w") as wheel:
            wheel.writestr("sample.py", "def main():\n    print(42)\n")
            for name, text in information.items():
                wheel.writestr(f"sample-1.0.dist-info/{name}", text)
        script = "python3 -m venv env; env/bin/pip install --no-index *.whl >&2; env/bin/sample"
        self.assertEqual(self.build(script), "42\n")
