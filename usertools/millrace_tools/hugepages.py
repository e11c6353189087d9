"""The command line of millrace-hugepages."""

from __future__ import annotations

import argparse
import grp
import os
import pwd
from collections.abc import Callable

from . import cli, pages, sysfs
from .cli import Failure, printable
from .pages import Pool, format_size
from .pci import Bus

EXAMPLES = """\
examples:
  millrace-hugepages -s                  show the pools and mounts
  millrace-hugepages -r 2G               reserve 2 GB on each NUMA node; Millrace needs no mount
  millrace-hugepages -r 2G -n 05:00.0    reserve 2 GB on that card's node only
  millrace-hugepages -p 1G --setup 4G    start afresh with 1 GB pages, and mount them
"""


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = cli.Parser(
        description="Show and reserve huge pages.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("-s", "--show", action="store_true", help="show the pools and mounts")
    parser.add_argument("-r", "--reserve", metavar="SIZE", help="make the pool this large, on each node or on -n")
    parser.add_argument("-p", "--pagesize", metavar="SIZE", help="2M or 1G (default: the kernel's)")
    parser.add_argument("-n", "--node", help="a NUMA node, or a PCI address or an interface to stand for its node")
    parser.add_argument("-c", "--clear", action="store_true", help="give back the pages of every size on every node")
    parser.add_argument("-m", "--mount", action="store_true", help="mount hugetlbfs")
    parser.add_argument("-u", "--unmount", action="store_true", help="unmount it")
    parser.add_argument("-d", "--directory", metavar="DIR", default="/dev/hugepages", help="where (%(default)s)")
    parser.add_argument("-U", "--user", help="the mount's owner")
    parser.add_argument("-G", "--group", help="the mount's group")
    parser.add_argument("--setup", metavar="SIZE", help="the same as -c -u -r SIZE -m")
    options = parser.parse_args(arguments)
    if options.setup is not None:
        if options.reserve is not None:
            parser.error("--setup and -r both give the size; leave one out")
        options.clear = options.unmount = options.mount = True
        options.reserve = options.setup
    if not (options.show or options.clear or options.unmount or options.mount) and options.reserve is None:
        parser.error("nothing to do; give -s, -r, -c, -m, -u or --setup")
    if options.node is not None and options.reserve is None:
        parser.error("-n goes with -r or --setup; to empty one node, give -n NODE -r 0")
    if (options.user or options.group) and not options.mount:
        parser.error("-U and -G go with -m or --setup")
    options.directory = os.path.realpath(options.directory)
    return options


def chosen_page_size(text: str | None) -> int:
    sizes = pages.page_sizes()
    if not sizes:
        raise Failure("this kernel has no huge pages", "Millrace also runs without them")
    size = pages.meminfo("Hugepagesize") if text is None else pages.parse_size(text)
    if size not in sizes:
        raise Failure(f"there are no pages of {format_size(size)}", f"choose from {', '.join(map(format_size, sizes))}")
    return size


def chosen_nodes(word: str | None) -> list[int | None]:
    nodes = pages.nodes()
    if word is None:
        return [*nodes] or [None]
    node = int(word) if word.isdecimal() else Bus().find(word)[0].node
    if node is None and len(nodes) > 1:
        raise Failure(f"the firmware does not tell the node of {word}", "give -n a number")
    if node is None or (node == 0 and not nodes):
        return chosen_nodes(None)
    if node not in nodes:
        raise Failure(f"there is no node {node} with memory", f"choose from {', '.join(map(str, nodes or [0]))}")
    return [node]


def place(pool: Pool) -> str:
    return "this host" if pool.node is None else f"node {pool.node}"


def reservation(text: str, page_size: int, node: str | None) -> dict[Pool, int]:
    size = pages.parse_size(text)
    if size % page_size:
        raise Failure(
            f"{text} is not a whole number of {format_size(page_size)} pages",
            f"give a size in bytes, such as {format_size(size - size % page_size + page_size)}",
        )
    pools = [Pool(each, page_size) for each in chosen_nodes(node)]
    for pool in pools:
        memory = pages.meminfo("MemTotal", pool.node)
        if size >= memory:
            raise Failure(f"{text} is more than the {memory >> 20} MB of {place(pool)}", "ask for less")
    return dict.fromkeys(pools, size // page_size)


def owner_option(key: str, name: str, look_up: Callable[[str], int]) -> str:
    try:
        return f"{key}={int(name) if name.isdecimal() else look_up(name)}"
    except KeyError:
        raise Failure(f"there is no {key} for '{name}'", "give an existing name, or a number") from None


def mount_options(options: argparse.Namespace, page_size: int) -> str | None:
    """None if the mount is there already."""
    folder = options.directory
    if folder in pages.mounts() and not options.unmount:
        if pages.mounts()[folder] == page_size and not options.user and not options.group:
            print(f"{printable(folder)} is mounted already")
            return None
        raise Failure(f"{folder} is mounted already, with other options", "add -u, or choose another with -d")
    if folder not in pages.mounts() and os.path.exists(folder) and (not os.path.isdir(folder) or os.listdir(folder)):
        raise Failure(f"{folder} is not an empty folder, and a mount would hide it", "choose another with -d")
    words = [f"pagesize={format_size(page_size)}"]
    if options.user:
        words.append(owner_option("uid", options.user, lambda name: pwd.getpwnam(name).pw_uid))
    if options.group:
        words.append(owner_option("gid", options.group, lambda name: grp.getgrnam(name).gr_gid))
    return ",".join(words)


def resize(targets: dict[Pool, int]) -> list[str]:
    """Returns the shortfalls."""
    shortfalls = []
    # Shrinking first frees memory for the pools that grow.
    for pool, count in sorted(targets.items(), key=lambda target: target[1] > target[0].count("nr")):
        sysfs.write(pool.folder / "nr_hugepages", f"{count}\n")
        got, size = pool.count("nr"), format_size(pool.page_size)
        if got < count:
            shortfalls.append(f"{got} of {count} pages of {size} on {place(pool)}")
        elif got > count:
            cli.warn(f"{got - count} more pages of {size} on {place(pool)} are in use, and go back once they are free")
    return shortfalls


def report_reserved(pools: list[Pool]) -> None:
    sizes = [pool.count("nr") * pool.page_size for pool in pools]
    each = ", ".join(f"{format_size(size)} on {place(pool)}" for pool, size in zip(pools, sizes))
    print(f"Reserved in pages of {format_size(pools[0].page_size)}: {each}; {format_size(sum(sizes))} in total")


def change(options: argparse.Namespace) -> None:
    page_size = chosen_page_size(options.pagesize)
    reserved = {} if options.reserve is None else reservation(options.reserve, page_size, options.node)
    # A pool that is cleared and then refilled is set once: pages given back may not be had again.
    targets = {**dict.fromkeys(pages.pools() if options.clear else [], 0), **reserved}
    mount = mount_options(options, page_size) if options.mount else None
    unmount = options.unmount and options.directory in pages.mounts()
    for pool in targets:
        sysfs.check_writable(pool.folder / "nr_hugepages")
    if (mount or unmount) and os.geteuid() != 0:
        raise Failure("no right to mount or unmount", "run it as root")

    # The mounts come first: they can be refused, and that must not cost the pages.
    if unmount:
        cli.call("umount", options.directory)
    elif options.unmount and not options.mount:
        print(f"{printable(options.directory)} is not a hugetlbfs mount")
    if mount:
        os.makedirs(options.directory, exist_ok=True)
        cli.call("mount", "-t", "hugetlbfs", "-o", mount, "nodev", options.directory)
    shortfalls = resize(targets)
    if reserved:
        report_reserved(list(reserved))
    if shortfalls:
        raise Failure(
            f"the kernel gave only {', '.join(shortfalls)}",
            "free memory is short or in pieces: ask for less, or boot with "
            f"hugepagesz={format_size(page_size)} hugepages={sum(reserved.values())}",
        )


def show() -> None:
    print("Node Pages Size Total Free")
    for pool in pages.pools():
        if count := pool.count("nr"):
            size, total = format_size(pool.page_size) + "b", format_size(count * pool.page_size) + "b"
            print(f"{pool.node or 0:<4} {count:<5} {size:<6} {total:<6} {pool.count('free')}")
    print()
    for page_size in pages.page_sizes():
        if surplus := Pool(None, page_size).count("nr_overcommit"):
            print(f"Up to {surplus} more pages of {format_size(page_size)}b are made on demand")
    mounts = pages.mounts()
    print(printable(f"Hugepages mounted on {' '.join(mounts)}") if mounts else "Hugepages not mounted")


def main(arguments: list[str]) -> int:
    options = parse(arguments)
    if options.clear or options.unmount or options.mount or options.reserve is not None:
        change(options)
    if options.show:
        show()
    return 0
