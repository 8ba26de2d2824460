"""Installs one package of conda-forge. Its arguments are CHANNEL PACKAGE FOLDER FINAL_FOLDER INDEX_CACHE.

It runs as a process of its own, because the solver's memory is never given back, and so that it can be cancelled.
"""

import asyncio
import os
import shutil
import sys
from pathlib import Path

import rattler


async def install(*, channel: str, package: str, folder: Path, final_folder: Path, index_cache: Path) -> None:
    gateway = rattler.Gateway(cache_dir=index_cache)
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve([channel], package.split(), gateway=gateway, virtual_packages=machine)
    # Runs can read `folder`, and the installer's records name the mirror, perhaps with its token.
    unseen = index_cache / f"installing-{final_folder.name}"
    shutil.rmtree(unseen, ignore_errors=True)
    downloads = unseen / ".downloads"
    await rattler.install(
        records,
        target_prefix=unseen,
        alternative_target_prefix=final_folder,
        cache_dir=downloads,
        execute_link_scripts=False,
        show_progress=False,
    )
    shutil.rmtree(downloads)
    shutil.rmtree(unseen / "conda-meta")
    folder.rmdir()
    unseen.rename(folder)


def main() -> None:
    channel, package, folder, final_folder, index_cache = sys.argv[1:]
    try:
        asyncio.run(
            install(
                channel=channel,
                package=package,
                folder=Path(folder),
                final_folder=Path(final_folder),
                index_cache=Path(index_cache),
            )
        )
    except Exception as error:
        print(str(error).replace(channel.rstrip("/"), "conda-forge"), flush=True)
        os._exit(1)
    os._exit(0)  # The library's threads can crash an interpreter that is shutting down.


if __name__ == "__main__":
    main()
