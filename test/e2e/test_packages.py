"""Millrace as an application's author gets it: installed, from a tarball, as a Debian package or as a subproject."""
import os
import re
import shutil
import signal
import tarfile
from pathlib import Path

import pytest
from applications import build, check_forwards, flags, library_folder, run
from harness import BUILD, PREFIX, SANITIZERS, TOP, need, unsanitized

FORWARD = TOP / "app/examples/forward.cpp"
PROGRAMS = sorted(path.name for path in (PREFIX / "bin").glob("millrace-*"))
C_FORWARDER = """
#include <rte_ethdev.h>
int main(int argc, char** argv) {
    if (rte_eal_init(argc, argv) < 0) return 1;
    struct rte_mempool* pool = rte_pktmbuf_pool_create("p", 4095, 0, 0, RTE_MBUF_DEFAULT_BUF_SIZE, SOCKET_ID_ANY);
    const struct rte_eth_conf conf = {0};
    for (uint16_t port = 0; port < 2; ++port) {
        if (rte_eth_dev_configure(port, 1, 1, &conf) || rte_eth_rx_queue_setup(port, 0, 0, 0, NULL, pool) ||
            rte_eth_tx_queue_setup(port, 0, 0, 0, NULL) || rte_eth_dev_start(port)) return 1;
    }
    for (struct rte_mbuf* packet;;) rte_eth_tx_burst(1, 0, &packet, rte_eth_rx_burst(0, 0, &packet, 1));
}
"""


def includes(module):
    return [flag for flag in flags(module) if flag.startswith("-I")]


def exports(name):
    return run("nm", "-DC", "--defined-only", "--without-symbol-versions", library_folder() / name)


def test_each_c_header_compiles_alone():
    headers = sorted((PREFIX / "include/millrace/dpdk").glob("*.h"))
    assert len(headers) > 30
    for header in headers:
        run("cc", "-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Werror", "-fsyntax-only",
            *includes("millrace-dpdk"), "-xc", "-", input=f"#include <{header.name}>\nextern int unit;")


@pytest.mark.full
def test_each_cpp_header_compiles_alone():
    headers = sorted((PREFIX / "include/millrace").glob("*.hpp"))
    assert len(headers) > 15
    for header in headers:
        run("c++", "-std=c++20", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", *includes("millrace"), "-xc++", "-",
            input=f"#include <millrace/{header.name}>")


ONE_MEMBER_EACH = """
#include <millrace/millrace.hpp>
using namespace millrace;
void use(Eal& eal, Devices& devices, PacketPool& pool) {
    Port port = devices.start(0, {.pool = pool});
    Eal{{.no_huge = true}}, Eal{{.lcores = {{.id = 1}}, .allow = {{.name = "05:00.0"}}}};
    PacketPool{eal, {.packets = 1}}, Mempool{eal, {.elements = 1}};
    port.set_rss({.symmetric = true}), port.set_filter({.promiscuous = true}), port.set_pause({.send = true});
    port.configure({.pool = pool, .each_rx_queue = {{.deferred = true}}});
    port.join({.port = 1}), port.create_flow({.actions = {flow::Rss{.symmetric = true}}});
    StreamRing{port, {.payload_bytes = 1}}, DirectQueues{port, {.send_blocks = 1}}, Idler{{}, {.spin = {}}};
}
"""


def test_settings_can_be_left_out_with_no_warning():
    run("c++", "-std=c++20", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", *includes("millrace"), "-xc++", "-",
        input=ONE_MEMBER_EACH)


def test_the_one_header_brings_in_every_public_one():
    included = run("c++", "-std=c++20", "-M", *includes("millrace"), "-xc++", "-",
                   input="#include <millrace/millrace.hpp>")
    headers = [path.name for path in (PREFIX / "include/millrace").glob("*.hpp")]
    assert len(headers) > 15 and [name for name in headers if f"/millrace/{name}" not in included] == []


def test_the_libraries_are_versioned_and_show_only_their_interface():
    for name in "libmillrace.so", "libmillrace-dpdk.so":
        assert f"soname: [{name}.1]" in run("readelf", "-d", library_folder() / name)
    shown = [line.split(maxsplit=2)[2] for line in exports("libmillrace.so").splitlines()]
    assert {"millrace::Port::start()", "millrace_lcore_id", "typeinfo for millrace::Error"} <= set(shown)
    inner = r"(mlx5|software|State|Heap|fmt|nlohmann)::|^std::|^millrace::resolve"
    assert [name for name in shown if re.search(inner, name.split("(")[0].split("<")[0])] == []
    declared = run("cc", "-E", "-P", *includes("millrace-dpdk"), "-xc", "-", input="#include <rte_flow.h>")
    declared = set(re.findall(r"^(?!static|typedef)\w[^(){;\n]*?\b((?:rte|millrace)_\w+)\(", declared, re.MULTILINE))
    defined = set(re.findall(r" T (.*)", exports("libmillrace-dpdk.so")))
    assert len(declared) > 100 and declared <= defined
    assert all(re.match("rte_|millrace_dpdk_", name) for name in defined)


def test_whatever_our_own_programs_call_in_public_headers_is_exported(tmp_path):
    for program in [*BUILD.glob("app/examples/*.p"), *BUILD.glob("test/m[be]*/test-*.p")]:
        if objects := list(program.glob("*.o")):
            # These come from the test framework, and are not there to be found.
            ignored = ["-Wl,--warn-unresolved-symbols"]
            warnings = run("c++", *SANITIZERS, *objects, "-o", tmp_path / "linked", *flags("millrace"), *ignored)
            missing = set(re.findall(r"reference to `(millrace[\w:]*)", warnings))
            # The packet tests also play a driver, through a header that is not public.
            assert missing <= {"millrace::detail::add_dma_listener", "millrace::detail::remove_dma_listener"}


@pytest.mark.parametrize("program", PROGRAMS)
def test_each_program_has_a_manual_and_completion(program):
    assert (PREFIX / "share/man/man1" / f"{program}.1").stat().st_size > 0
    assert completions(program, "--hel") == ["--help"]


def completions(*words):
    script = '. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); "_${1//-/_}"; echo "${COMPREPLY[@]}"'
    return run("bash", "-c", script, PREFIX / "share/bash-completion/completions" / words[0], *words).split()


def test_completion_knows_the_two_sides_of_the_divider():
    assert completions("millrace-testpmd", "--vd") == ["--vdev"] and completions("millrace-testpmd", "--rxq") == []
    assert "--rxq" in completions("millrace-testpmd", "--", "--rx")
    assert completions("millrace-testpmd", "--", "--vd") == []


def test_no_installed_file_could_be_dpdks():
    files = [str(path.relative_to(PREFIX)) for path in PREFIX.rglob("*") if not path.is_dir()]
    assert PREFIX == Path("/usr/local") or [name for name in files if "millrace" not in name] == []


@pytest.mark.parametrize("options", [[], ["--static"]], ids=["shared", "static"])
def test_an_application_links_through_pkg_config(tmp_path, options):
    assert not any("whole-archive" in flag for flag in flags(*options, "millrace"))
    program = build(FORWARD, tmp_path / "forward", *options, "millrace")
    assert ("[libmillrace.so.1]" in run("readelf", "-d", program)) == (not options)
    check_forwards(program, tmp_path, env={})


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "application"
    folder.mkdir()
    shutil.copy(FORWARD, folder)
    (folder / "plain.c").write_text(C_FORWARDER)
    return folder


def check_both(folder, **options):
    check_forwards(folder / "forward", folder, **options)
    check_forwards(folder / "plain", folder, -signal.SIGINT, **options)


def check_prefix(project, prefix, **options):
    build(project / "forward.cpp", project / "forward", "millrace", prefix=prefix)
    build(project / "plain.c", project / "plain", "millrace-dpdk", prefix=prefix)
    check_both(project, **options)


@pytest.mark.full
def test_cmake_finds_it_through_pkg_config(project):
    (project / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.18)
        project(application C CXX)
        set(CMAKE_CXX_STANDARD 20)
        find_package(PkgConfig REQUIRED)
        pkg_check_modules(MILLRACE REQUIRED IMPORTED_TARGET millrace)
        pkg_check_modules(DPDK REQUIRED IMPORTED_TARGET millrace-dpdk)
        add_executable(forward forward.cpp)
        target_link_libraries(forward PkgConfig::MILLRACE)
        add_executable(plain plain.c)
        target_link_libraries(plain PkgConfig::DPDK)""")
    run(need("cmake"), "-GNinja", f"-DPKG_CONFIG_ARGN=--define-variable=prefix={PREFIX}", ".", cwd=project,
        env={**os.environ, "PKG_CONFIG_PATH": str(library_folder() / "pkgconfig"), "LDFLAGS": " ".join(SANITIZERS)})
    run("ninja", cwd=project)
    check_both(project, env={})


def need_checkout():
    if not (TOP / ".git").exists():
        pytest.skip("needs a git checkout")


@pytest.fixture
def unpacked(tmp_path):
    """The last commit, from the tarball."""
    need_checkout()
    run("meson", "dist", "-C", BUILD, "--no-tests", "--allow-dirty", "--formats", "gztar")
    tarball = max((BUILD / "meson-dist").glob("millrace-*.tar.gz"), key=os.path.getmtime)
    with tarfile.open(tarball) as archive:
        archive.extractall(tmp_path)
    return tmp_path / tarball.name.removesuffix(".tar.gz")


@pytest.mark.full
@unsanitized("the test builds a plain copy of its own")
def test_the_tarball_installs_into_a_prefix(unpacked, project, tmp_path):
    run("meson", "setup", "build", f"--prefix={tmp_path / 'prefix'}", "-Dwerror=true", "-Ddpdk=disabled", cwd=unpacked)
    run("meson", "install", "-C", "build", cwd=unpacked)
    shutil.rmtree(unpacked)
    check_prefix(project, tmp_path / "prefix", env={})


@pytest.mark.full
@unsanitized("the test builds a plain copy of its own")
def test_the_debian_package(unpacked, project, tmp_path):
    need("dh")
    run("dpkg-buildpackage", "-b", "--no-sign", "-Zgzip", "-z1", cwd=unpacked, env={
        **os.environ, "MESON_OPTIONS": "-Dwerror=true", "DEB_CXXFLAGS_SET": "", "DEB_CPPFLAGS_SET": "",
        "DEB_BUILD_OPTIONS": "noautodbgsym"})
    package, = tmp_path.glob(f"{unpacked.name.replace('-', '_')}_*.deb")
    depends = run("dpkg-deb", "--field", package, "Depends")
    assert "libibverbs1" in depends and "librte" not in depends
    run("dpkg-deb", "--extract", package, tmp_path / "root")
    prefix = tmp_path / "root/usr"
    assert (prefix / "share/man/man1/millrace-testpmd.1.gz").exists()
    assert (prefix / "share/bash-completion/completions/millrace-testpmd").exists()
    run(prefix / "bin/millrace-sim", "--", prefix / "bin/millrace-devbind", "-s")
    check_prefix(project, prefix, env={"LD_LIBRARY_PATH": str(library_folder(prefix))})


@pytest.mark.full
@unsanitized("the test builds a plain copy of its own")
def test_a_subproject_from_a_git_url(project):
    need_checkout()
    (project / "subprojects").mkdir()
    (project / "subprojects/millrace.wrap").write_text(
        f"[wrap-git]\nurl = {TOP.as_uri()}\nrevision = head\n\n[provide]\ndependency_names = millrace, millrace-dpdk\n")
    (project / "meson.build").write_text("""
        project('application', 'c', 'cpp', default_options: ['cpp_std=c++20', 'buildtype=plain'])
        executable('forward', 'forward.cpp', dependencies: dependency('millrace'))
        executable('plain', 'plain.c', dependencies: dependency('millrace-dpdk'))""")
    run("meson", "setup", "build", "--force-fallback-for=millrace", cwd=project)
    run("ninja", "-C", "build", cwd=project)
    check_both(project / "build", env={})
