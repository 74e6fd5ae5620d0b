"""Go and cargo fetch from the user's mirror with nothing but their preset."""

import hashlib
import io
import json
import tarfile
import zipfile

from harness import needs
from lab import LabTest

PATIENCE = 300


class Mirrors(LabTest):
    def publish(self, name, content):
        path = self.lab.www / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)

    @needs("go")
    def test_go_downloads_a_module(self):
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w") as module:
            module.writestr("example.test/demo@v1.0.0/word", "mirrored\n")
        self.publish("go/example.test/demo/@v/v1.0.0.zip", archive.getvalue())
        self.publish("go/example.test/demo/@v/v1.0.0.mod", "module example.test/demo\n")
        self.publish("go/example.test/demo/@v/v1.0.0.info", '{"Version": "v1.0.0"}')
        self.write(self.home / ".config/go/env", "GOPROXY=https://allowed.test/go\nGOSUMDB=off\n")
        script = "go mod download example.test/demo@v1.0.0; cat ~/go/pkg/mod/example.test/*/word"
        self.assertEqual(self.sh(script, "--allow", "@go", timeout=PATIENCE), "mirrored\n")
        self.assertEqual(self.names_asked(), {"allowed.test"})

    @needs("cargo")
    def test_cargo_fetches_a_crate(self):
        archive = io.BytesIO()
        manifest = '[package]\nname = "{}"\nversion = "1.0.0"\n'
        with tarfile.open(fileobj=archive, mode="w:gz") as crate:
            for name, text in (("Cargo.toml", manifest.format("demo")), ("src/lib.rs", "// ok\n")):
                entry = tarfile.TarInfo(f"demo-1.0.0/{name}")
                entry.size = len(text)
                crate.addfile(entry, io.BytesIO(text.encode()))
        checksum = hashlib.sha256(archive.getvalue()).hexdigest()
        release = {"name": "demo", "vers": "1.0.0", "deps": [], "features": {}, "cksum": checksum}
        self.publish("crates/demo/1.0.0/download", archive.getvalue())
        self.publish("index/config.json", '{"dl": "https://allowed.test/crates"}')
        self.publish("index/de/mo/demo", json.dumps(release))
        self.write(
            self.home / ".cargo/config.toml",
            '[source.crates-io]\nreplace-with = "ours"\n'
            '[source.ours]\nregistry = "sparse+https://allowed.test/index/"\n',
        )
        self.write("Cargo.toml", manifest.format("app") + '[dependencies]\ndemo = "1"\n')
        self.write("src/lib.rs", "")
        # Sparse registries are unstable before Cargo 1.68.
        self.write(".cargo/config.toml", "[unstable]\nsparse-registry = true\n")
        script = "RUSTC_BOOTSTRAP=1 cargo fetch; cat ~/.cargo/registry/src/*/demo-1.0.0/src/lib.rs"
        self.assertEqual(self.sh(script, "--allow", "@cargo", timeout=PATIENCE), "// ok\n")
        self.assertEqual(self.names_asked(), {"allowed.test"})
