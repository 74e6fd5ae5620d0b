"""Limits, with real toolchains and with much data."""

import contextlib
import os
import subprocess

import test_limits
from harness import TIMEOUT, needs
from test_limits import MIB

GO_PROGRAM = """package main
import ("fmt"; "runtime")
func main() { fmt.Println(runtime.GOMAXPROCS(0)) }
"""

JAVA_PROGRAM = """public class Churn {
    public static void main(String[] arguments) {
        byte[][] kept = new byte[32][];
        for (int i = 0; i < 2000; i++) kept[i % kept.length] = new byte[1 << 20];
        System.out.println("done");
    }
}"""


class SlowLimits(test_limits.LimitTest):
    def test_a_tree_that_grows_behind_the_sentrys_back_ends_the_sandbox(self):
        process = self.start("--disk", "1m", "--write", self.project, "./hog", "spin", 50000)
        with self.write("file", "").open("r+b") as file:
            for step in range(1, 40):
                os.posix_fallocate(file.fileno(), 0, step * 80 * MIB)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(1.1)
                    break
        self.assertEqual(process.wait(TIMEOUT), 124)
        self.assertEqual(self.report()["reason"], "disk")

    @needs("go")
    def test_go_builds_and_sizes_itself(self):
        self.write("main.go", GO_PROGRAM)
        self.assertEqual(self.sh("go run main.go", "--memory", "512m", "--cpus", "1"), "1\n")

    @needs("java", "javac")
    def test_a_jvm_collects_its_garbage_within_the_limit(self):
        self.write("Churn.java", JAVA_PROGRAM)
        self.assertEqual(self.sh("java Churn.java", "--memory", "256m"), "done\n")

    def test_a_hog_among_a_thousand_processes_is_ended(self):
        script = "./hog processes 1000 | (read held; exec ./hog memory 1024 <&9)"
        self.assert_ended(137, "memory", "--memory", "512m", "sh", "-c", f"exec 9<&0; {script}")
