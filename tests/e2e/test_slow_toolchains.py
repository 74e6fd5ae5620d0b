"""Package managers and compilers, unmodified and offline, with the default policy."""

import json
import zipfile

from harness import SandboxTest, both_platforms, needs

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
