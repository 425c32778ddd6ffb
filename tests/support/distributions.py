"""Server distributions and the JDKs that run them, downloaded into a cache.

`python -m tests.support.distributions` prints the JDK for ESDUPE_TEST_SERVER, or fails if there is none.
"""

import fcntl
import math
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

IS_ROOT = os.geteuid() == 0
# Servers refuse to run as root, and the user who runs them instead cannot read root's home.
CACHE_DIRECTORY = Path(
    os.environ.get("ESDUPE_TEST_CACHE")
    or (Path("/var/cache") if IS_ROOT else Path.home() / ".cache") / "esdupe-tests"
)
MIN_JAVA_VERSION = 21
PREFERRED_JAVA_VERSION = 25
JAVA_HOME_PATTERNS = (
    "usr/lib/jvm/*",
    "Library/Java/*/*/Contents/Home",
    "opt/homebrew/opt/openjdk*/libexec/openjdk.jdk/Contents/Home",
    "usr/local/opt/openjdk*/libexec/openjdk.jdk/Contents/Home",
)


class InstallError(RuntimeError):
    """A server or its JDK is not installed and cannot be downloaded."""


@dataclass(frozen=True)
class Distribution:
    product: str
    version: str
    max_java_version: float = math.inf


DISTRIBUTIONS = {
    "es9": Distribution("elasticsearch", "9.2.4"),
    "es8": Distribution("elasticsearch", "8.19.16"),
    "os3": Distribution("opensearch", "3.5.0"),
    "os2": Distribution("opensearch", "2.19.1", max_java_version=21),
}


def get_server_kind():
    """Return the key in DISTRIBUTIONS that ESDUPE_TEST_SERVER selects."""
    return os.environ.get("ESDUPE_TEST_SERVER") or "es9"


def install_server(distribution):
    """Return the server's home directory, after downloading it if it is not cached."""
    name = f"{distribution.product}-{distribution.version}"
    if distribution.product == "opensearch":
        package = f"opensearch={distribution.version}"
        prefix = _install_once(name, lambda directory: _install_from_conda(directory, "--no-deps", package))
        return prefix / "libexec/opensearch"
    return _install_once(name, lambda directory: _install_from_maven(directory, distribution.version)) / name


def install_java(distribution):
    """Return the home directory of a JDK that runs the server: an installed one, else conda-forge's."""
    preferred_version = min(PREFERRED_JAVA_VERSION, distribution.max_java_version)
    versions = {home: _read_java_version(home) for home in _list_jdk_homes()}
    supported_homes = [
        home
        for home, version in versions.items()
        if MIN_JAVA_VERSION <= version <= distribution.max_java_version
    ]
    if supported_homes:
        return min(supported_homes, key=lambda home: abs(versions[home] - preferred_version))
    if not shutil.which("micromamba"):
        upper_bound = " or later" if distribution.max_java_version > MIN_JAVA_VERSION else ""
        installed_versions = ", ".join(map(str, sorted(set(versions.values())))) or "none"
        raise InstallError(
            f"{distribution.product} {distribution.version} needs JDK {MIN_JAVA_VERSION}{upper_bound} "
            f"(installed: {installed_versions}): install Temurin {preferred_version} (adoptium.net) "
            "and set JAVA_HOME to it, or install micromamba, with which the tests download a JDK"
        )
    package = f"openjdk={preferred_version}"
    prefix = _install_once(
        f"openjdk-{preferred_version}", lambda directory: _install_from_conda(directory, package)
    )
    return prefix / "lib/jvm"


def build_security_plugin(distribution):
    """Compile SecurityAnalysis.java, and return the plugin's directory."""

    def compile_plugin(directory):
        jdk_bin, class_directory = install_java(distribution) / "bin", directory / "classes"
        source_path = Path(__file__).with_name("SecurityAnalysis.java")
        class_path = install_server(distribution) / "lib" / "*"
        # The cached plugin may later be loaded by an older JDK than the one that compiled it.
        options = [f"--release={MIN_JAVA_VERSION}", "-proc:none", "-cp", class_path, "-d", class_directory]
        _run_program(jdk_bin / "javac", *options, source_path)
        _run_program(jdk_bin / "jar", "cf", directory / "plugin.jar", "-C", class_directory, ".")
        shutil.rmtree(class_directory)
        (directory / "plugin-descriptor.properties").write_text(
            "name=security-analysis\ndescription=For tests\nversion=1\nclassname=SecurityAnalysis\n"
            f"java.version={MIN_JAVA_VERSION}\nelasticsearch.version={distribution.version}\n"
        )

    return _install_once(f"security-analysis-{distribution.version}", compile_plugin)


def _list_jdk_homes():
    """List the installed JDKs. A JRE is not enough, because the security plugin needs `javac`."""
    homes = [home for pattern in JAVA_HOME_PATTERNS for home in sorted(Path("/").glob(pattern))]
    if java_home := os.environ.get("JAVA_HOME"):
        homes.append(Path(java_home))
    if javac := shutil.which("javac"):
        homes.append(Path(javac).resolve().parent.parent)
    return [home for home in homes if (home / "bin/javac").is_file() and (home / "release").is_file()]


def _read_java_version(home):
    match = re.search(r'JAVA_VERSION="(?:1\.)?(\d+)', (home / "release").read_text())
    return int(match[1]) if match else 0


def _install_once(name, install):
    """Return the cache directory `name`. Call `install(directory)` unless an earlier call completed."""
    CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    directory, marker_path = CACHE_DIRECTORY / name, CACHE_DIRECTORY / f"{name}.complete"
    with open(CACHE_DIRECTORY / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not marker_path.exists():
            shutil.rmtree(directory, ignore_errors=True)
            install(directory)
            marker_path.touch()
    return directory


def _install_from_maven(directory, version):
    artifact = f"org.elasticsearch.distribution.integ-test-zip:elasticsearch:{version}:zip"
    _run_program(
        "mvn", "-B", "-q", "dependency:copy", f"-Dartifact={artifact}", f"-DoutputDirectory={directory}"
    )
    archive = directory / f"elasticsearch-{version}.zip"
    shutil.unpack_archive(archive, directory)
    archive.unlink()
    for script in directory.glob("*/bin/*"):
        script.chmod(0o755)


def _install_from_conda(directory, *arguments):
    _run_program("micromamba", "create", "-y", "-q", "-p", directory, "-c", "conda-forge", *arguments)


def _run_program(program, *arguments):
    if not shutil.which(program):
        raise InstallError(f"the test server needs `{program}`: install it, or set ESDUPE_TEST_URL")
    result = subprocess.run(
        [program, *arguments], cwd=CACHE_DIRECTORY, capture_output=True, text=True, umask=0o022
    )
    if result.returncode:
        raise InstallError(
            f"`{program}` exited with status {result.returncode} while installing the test server:\n"
            f"{result.stdout}{result.stderr}"
        )


if __name__ == "__main__":
    try:
        print(install_java(DISTRIBUTIONS[get_server_kind()]))
    except InstallError as error:
        sys.exit(str(error))
