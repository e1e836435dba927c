"""Takes a VM through its life with proxmoxer, a client that this project did not write.

Usage: life_cycle.py PORT CA_FILE ISO_FILE VMID USER SECRET
A USER of the form user@realm!name is a token; any other logs in with a password.
"""

import hashlib
import sys
from pathlib import Path
from typing import Any

from proxmoxer import ProxmoxAPI, ResourceException  # type: ignore[import-not-found, import-untyped, unused-ignore]
from proxmoxer.tools import Tasks  # type: ignore[import-not-found, import-untyped, unused-ignore]


def connect(port: int, ca_file: str, user: str, secret: str) -> Any:
    name, _, token = user.partition("!")
    credentials = (
        {"token_name": token, "token_value": secret} if token else {"password": secret}
    )
    return ProxmoxAPI(
        "127.0.0.1", port=port, user=name, verify_ssl=ca_file, timeout=30, **credentials
    )


def finish(api: Any, upid: str) -> None:
    status = Tasks.blocking_status(api, upid, timeout=60, polling_interval=0.01)
    if status is None or status["exitstatus"] != "OK":
        sys.exit(f"{upid} ended with {status}")


def main() -> None:
    port, ca_file, iso_file, vmid, user, secret = sys.argv[1:]
    api = connect(int(port), ca_file, user, secret)
    iso = Path(iso_file)
    volume = f"local:iso/{iso.name}"
    storage = api.nodes("pve2").storage("local")
    vm = api.nodes("pve2").qemu(vmid)

    finish(
        api,
        api.nodes("pve1").qemu(9000).clone.post(newid=vmid, name="one", target="pve2"),
    )
    checksum = {
        "checksum-algorithm": "sha256",
        "checksum": hashlib.sha256(iso.read_bytes()).hexdigest(),
    }
    with iso.open("rb") as file:
        finish(api, storage.upload.post(content="iso", **checksum, filename=file))
    vm.config.put(ide0=f"{volume},media=cdrom", tags="a;b")
    finish(api, vm.status.start.post())
    try:
        vm.delete()
    except ResourceException as refusal:
        print(refusal.content)
    finish(api, vm.status.stop.post())
    finish(api, vm.delete(purge=1))
    finish(api, storage.content(volume).delete())


if __name__ == "__main__":
    main()
