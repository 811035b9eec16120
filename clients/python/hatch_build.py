"""Generates the package lakegate.v1 from the repository's proto files, whenever the client is built."""

import shutil
from importlib.resources import files
from pathlib import Path

from grpc_tools import protoc
from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class GenerateMessages(BuildHookInterface):
    def initialize(self, version, build_data):
        source = Path(self.root, "src")
        target = source / "lakegate/v1"
        protos = Path(self.root, "../../proto").resolve()
        # A source distribution has the generated files, and no proto files.
        if Path(self.root, "PKG-INFO").exists():
            return
        shutil.rmtree(target, ignore_errors=True)
        arguments = [
            f"--proto_path={protos}",
            f"--proto_path={files('grpc_tools') / '_proto'}",
            f"--python_out={source}",
            f"--pyi_out={source}",
            *map(str, sorted(protos.glob("lakegate/v1/*.proto"))),
        ]
        if protoc.main(["protoc", *arguments]) != 0:
            raise RuntimeError(f"The proto files in {protos} cannot be compiled")
        (target / "__init__.py").write_text('"""The messages of the API."""\n')
