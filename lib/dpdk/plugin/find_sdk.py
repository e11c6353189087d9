"""find_sdk.py FOLDER VERSION HEADERS PLACE WRAP_MODE: puts DPDK's headers for drivers in FOLDER, for meson.

VERSION and HEADERS are those of the libdpdk that meson found, or empty. PLACE is a DPDK installed with
enable_driver_sdk, the source of the one found, or empty. For an installed one, this prints its version, folder and
flags, as lines of a kind, a tab and a word.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HEADERS = ["bus_pci_driver.h", "dev_driver.h", "ethdev_driver.h"]
OLDEST = "22.11"
CURE = "give -Ddpdk_sdk= the source of DPDK {}, or the prefix of a DPDK that was built with -Denable_driver_sdk=true"


class Missing(Exception):
    pass


def run(*command: str | Path, cwd: Path | None = None, **environment: str) -> str:
    try:
        done = subprocess.run(command, cwd=cwd, env=os.environ | environment, text=True, capture_output=True)
    except OSError as error:
        raise Missing(f"{command[0]} cannot be run: {error.strerror}") from error
    if done.returncode != 0:
        raise Missing(f"{command[0]} failed: {' '.join(done.stderr.splitlines()[-1:])}")
    return done.stdout


def copy_headers(tree: Path, folder: Path) -> None:
    found = {name: next(tree.rglob(name), None) for name in HEADERS}
    for name, path in found.items():
        if path is None:
            raise Missing(f"{tree} has no {name}")
        if not (folder / name).exists() or (folder / name).read_bytes() != path.read_bytes():
            shutil.copyfile(path, folder / name)


def require_release(source: Path, release: str) -> None:
    for path in [*source.glob("VERSION"), *source.glob("*/VERSION")]:
        if not path.read_text().startswith(release):
            raise Missing(f"{path.parent} is DPDK {path.read_text().strip()}")


def download_source(version: str, work: Path) -> None:
    """With lists of its own, apt needs no root and leaves the system's as they are."""
    for name in "lists/partial", "parts":
        (work / name).mkdir(parents=True)
    for path in Path("/etc/apt/sources.list"), *Path("/etc/apt/sources.list.d").glob("*"):
        if path.suffix in (".list", ".sources") and os.access(path, os.R_OK):
            text = re.sub(r"^(Types: *)?deb(?=\s)(?! deb-src)", r"\1deb-src", path.read_text(), flags=re.M)
            (work / "parts" / path.name).write_text(text)
    settings = {"Dir::State::Lists": work / "lists", "Dir::Cache": work, "Dir::Etc::SourceList": os.devnull,
                "Dir::Etc::SourceParts": work / "parts", "APT::Sandbox::User": run("id", "-un").strip(),
                "Acquire::Retries": 0, "Acquire::http::Timeout": 20}
    apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in settings.items())]
    subprocess.run([*apt, "update"], capture_output=True)  # one source may fail, and another have it
    offered = re.findall(r"^Version: (\S+)", run("apt-cache", *apt[2:], "showsrc", "--only-source", "dpdk"), re.M)
    suitable = [each for start in (f"{version}-", version[:5]) for each in offered if each.startswith(start)]
    if not suitable:
        raise Missing(f"apt offers no source package of DPDK {version[:5]}")
    run(*apt, "source", "--download-only", "--only-source", f"dpdk={suitable[0]}", cwd=work)
    archive = next(work.glob("dpdk_*.orig.tar.?z"))
    run("tar", "-xf", archive, "--wildcards", *(f"*/{name}" for name in HEADERS), cwd=work)


def from_distribution(version: str, may_download: bool) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "millrace" / f"dpdk-sdk-{version}"
    if not all((cache / name).exists() for name in HEADERS):
        if not may_download or not shutil.which("apt-get"):
            raise Missing("the system's DPDK lacks the headers for drivers")
        with tempfile.TemporaryDirectory() as work:
            download_source(version, Path(work))
            cache.mkdir(parents=True, exist_ok=True)
            copy_headers(Path(work), cache)
    return cache


def describe_installation(module: Path) -> tuple[str, Path]:
    def ask(option: str) -> list[str]:
        return shlex.split(run("pkg-config", option, module, PKG_CONFIG_PATH=str(module.parent)))
    words = [("version", ask("--modversion")[0]), ("libdir", str(module.parent.parent))]
    words += [("compile", re.sub("^-I", "-isystem", word)) for word in ask("--cflags")]
    words += [("link", word) for word in [f"-Wl,-rpath,{module.parent.parent}", *ask("--libs")]]
    print("\n".join(map("\t".join, words)))
    return words[0][1], Path(ask("--variable=includedir")[0])


def find(folder: Path, version: str, headers: str, place: str, wrap_mode: str) -> None:
    if place and not (Path(place).is_absolute() and Path(place).is_dir()):
        raise Missing(f"{place} is not the whole path of a folder")
    module = next(Path(place).glob("lib*/**/pkgconfig/libdpdk.pc"), None) if place else None
    if module:
        version, tree = describe_installation(module)
    elif not version:
        raise Missing(f"{place} has no libdpdk.pc, and neither has the system")
    elif place:
        require_release(tree := Path(place), version[:5])
    else:
        tree = Path(headers)
    if version < OLDEST:
        raise Missing(f"DPDK {version} is older than {OLDEST}")
    if not place and not any(tree.rglob(HEADERS[0])):
        tree = from_distribution(version, wrap_mode != "nodownload")
    if not module:
        print(f"version\t{version}")
    folder.mkdir(parents=True, exist_ok=True)
    copy_headers(tree, folder)


if __name__ == "__main__":
    try:
        find(Path(sys.argv[1]), *sys.argv[2:])
    except (Missing, OSError) as reason:
        sys.exit(f"{reason}; {CURE.format(max(sys.argv[2][:5], OLDEST))}")
