"""Lints the template as CloudFormation will see it. cfn-lint misses mistakes in one that is still SAM."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from samtranslator.parser.parser import Parser
from samtranslator.translator.translator import Translator
from samtranslator.yaml_helper import yaml_parse


def translated(source: Path) -> dict[str, Any]:
    """The plain CloudFormation of a SAM template whose files have been uploaded."""
    template = yaml_parse(source.read_text())
    for resource in template["Resources"].values():
        properties = resource.get("Properties", {})
        for key in properties.keys() & {"CodeUri", "ContentUri"}:
            properties[key] = "s3://bucket/key"
    plain: dict[str, Any] = Translator({}, Parser()).translate(template, {})
    return plain


def main() -> int:
    os.environ["AWS_DEFAULT_REGION"] = "us-east-1"
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(translated(Path(__file__).with_name("template.yaml")), file, indent=1)
        file.flush()
        return subprocess.run(["cfn-lint", file.name], check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
