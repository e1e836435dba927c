#!/usr/bin/python3
"""Runs the unpacked image beside this file under runc, with this process's arguments and environment.

As in the Deployment, the root is read-only and the process has the image's user and no capability.
It shares the network, and sees $HOME, where the test keeps its kubeconfig.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any


def bind(source: str, destination: str) -> dict[str, Any]:
    return {"source": source, "destination": destination, "options": ["bind", "ro"]}


def main() -> None:
    bundle = Path(__file__).parent
    runc = str(bundle / "runc")
    image = json.loads((bundle / "image.json").read_text())["config"]
    user, group = (int(number) for number in image["User"].split(":"))
    is_root = os.geteuid() == 0
    rootless = [] if is_root else ["--rootless"]
    subprocess.run([runc, "spec", *rootless], cwd=bundle, check=True)
    spec = json.loads((bundle / "config.json").read_text())

    # The image's user may not enter the test's own folder.
    files = bundle / "files"
    files.mkdir(mode=0o755)
    shutil.copy(os.environ["KUBECONFIG"], files)
    spec["root"] = {"path": "root", "readonly": True}
    spec["mounts"].append(bind(str(files), os.environ["HOME"]))
    spec["process"].update(
        args=image["Entrypoint"] + sys.argv[1:],
        env=[f"{name}={value}" for name, value in os.environ.items()],
        user={"uid": user, "gid": group},
        capabilities={},
        noNewPrivileges=True,
        terminal=False,
    )
    linux = spec["linux"]
    linux["namespaces"] = [it for it in linux["namespaces"] if it["type"] != "network"]
    if not is_root:
        linux["uidMappings"][0]["containerID"] = user
        linux["gidMappings"][0]["containerID"] = group
    (bundle / "config.json").write_text(json.dumps(spec))
    state = f"--root={bundle}/state"
    os.execv(runc, [runc, state, "run", f"--bundle={bundle}", bundle.name])


main()
