"""Every stack that is known. To add one, add a `Tool`."""

import re

from nightloop.environment.stacks.folder import MOST_FILES_READ, Folder
from nightloop.environment.stacks.node import Node
from nightloop.environment.stacks.python import Python
from nightloop.environment.stacks.stack import Stack, Step, Tool, always, has, says

# Where a project writes down the commands that it is held to.
_CI = r"Makefile|[Jj]ustfile|\.github/workflows/.*|\.gitlab-ci\.yml|\.pre-commit-config\.yaml"
_GRADLE_FILES = r"(.*/)?build\.gradle(\.kts)?"
_GRADLE = "{tool} --no-daemon --console=plain"
_CMAKE_FILES = r"(.*/)?CMakeLists\.txt|.*\.cmake"
_CMAKE_BUILD = 'cmake --build cmake-build -j "$(nproc)"'
_has_jvm_tests = has(r"(.*/)?src/(test|\w+Test)/.*\.(java|kt|groovy|scala)")
_has_cargo_workspace = says(r"Cargo\.toml", r"^\[workspace[].]")


def _has_rust_tests(folder: Folder) -> bool:
    sources = folder.own(r"(.*/)?tests(/.*)?\.rs") + folder.own(r".*\.rs")
    if folder.says(r"#\[(\w+::)?(rs)?test\b", sources):
        return True
    text = "".join(map(folder.text, sources[:MOST_FILES_READ]))
    fences = re.findall(r"^[ \t]*//[/!] ```(.*)", text, re.M)
    return any(opening in ("", "rust") for opening in fences[::2])  # an example in a comment


def _uses_clippy(folder: Folder) -> bool:
    is_configured = says(r"Cargo\.toml", r"lints\.clippy")(folder)
    is_run = says(_CI, r"cargo clippy")(folder)
    return is_configured or is_run or bool(folder.present("clippy.toml", ".clippy.toml"))


def _lacks_cargo_lock(folder: Folder) -> bool:
    is_ignored = says(r"\.gitignore", r"Cargo\.lock")(folder)
    return not folder.present("Cargo.lock") and not is_ignored


def _needs_go_modules(folder: Folder) -> bool:
    return "go.sum" in folder.files and "vendor/modules.txt" not in folder.files


def _go_packages(folder: Folder) -> str:
    """At the top of a workspace, ./... leaves out the other modules."""
    modules = re.findall(r"^\s*(?:use\s+)?(\.[\w./-]*)\s*$", folder.text("go.work"), re.M)
    return " ".join(f"{module.rstrip('/')}/..." for module in modules or ["."])


def _cmake_test_switches(folder: Folder) -> str:
    """Many projects leave their tests out unless asked."""
    switch = r"(?i)option\s*\(\s*((?:\w+_)?(?:BUILD|ENABLE|WITH)_?(?:UNIT_?)?TEST(?:S|ING)?)\s"
    return "".join(f" -D{name}=ON" for name in re.findall(switch, folder.text("CMakeLists.txt")))


CARGO = Tool(
    name="Cargo",
    marks=("Cargo.toml",),
    program="cargo",
    lock="Cargo.lock",
    fetch=(
        Step("cargo fetch --locked", says(r"Cargo\.lock", r"^source = ")),
        # Otherwise the first build would write the lock file, and a task would commit it.
        Step("cargo fetch", _lacks_cargo_lock),
    ),
    options=lambda folder: " --workspace" if _has_cargo_workspace(folder) else "",
    lint=(
        Step("cargo fmt --all --check", says(_CI, r"cargo fmt.*--check"), "cargo-fmt"),
        Step("cargo clippy{options}", _uses_clippy, "cargo-clippy"),
    ),
    build="cargo build{options}",
    test="cargo test{options}",
    has_tests=_has_rust_tests,
    outputs=("target",),
    has_members=_has_cargo_workspace,
)
GO = Tool(
    name="Go",
    marks=("go.mod", "go.work"),
    program="go",
    lock="go.sum",
    fetch=(Step("go mod download", _needs_go_modules),),
    options=_go_packages,
    lint=(Step("go vet {options}", says(rf"{_CI}|\.golangci\.\w+", r"go ?vet|golangci|linters")),),
    build="go vet {options}",  # `go build` would leave a program behind
    test="go test {options}",
    has_tests=has(r".*_test\.go"),
    has_members=has(r"go\.work"),
)
MAVEN = Tool(
    name="Maven",
    marks=("pom.xml",),
    program="mvn",
    wrapper="mvnw",
    runtime="java",
    lint=(
        Step("{tool} -B -q spotless:check", says(r"pom\.xml", "spotless-maven-plugin")),
        Step("{tool} -B -q checkstyle:check", says(r"pom\.xml", "maven-checkstyle-plugin")),
    ),
    build="{tool} -B compile",
    test="{tool} -B --fail-at-end test",
    has_tests=_has_jvm_tests,
    outputs=("target",),
    has_members=says(r"pom\.xml", "<module>"),
)
GRADLE = Tool(
    name="Gradle",
    marks=("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"),
    program="gradle",
    wrapper="gradlew",
    runtime="java",
    lint=(
        Step(f"{_GRADLE} spotlessCheck", says(_GRADLE_FILES, r"\bspotless\b")),
        Step(f"{_GRADLE} checkstyleMain", says(_GRADLE_FILES, r"\bcheckstyle\b")),
    ),
    build=f"{_GRADLE} assemble",
    # Tests that are up to date, or in the build cache, would not be run and leave no new report.
    test=f"{_GRADLE} --no-build-cache --continue cleanTest test",
    has_tests=_has_jvm_tests,
    outputs=("build", ".gradle"),
    has_members=always,
)
CMAKE = Tool(
    name="CMake",
    marks=("CMakeLists.txt",),
    program="cmake",
    # Not build/, which may hold sources, or the user's own build with other settings.
    setup=(Step("cmake -S . -B cmake-build{options}"),),
    options=_cmake_test_switches,
    build=_CMAKE_BUILD,
    test=f"{_CMAKE_BUILD} && ctest --test-dir cmake-build --output-on-failure",
    has_tests=says(_CMAKE_FILES, r"(?i)^\s*(add_test|\w+_discover_tests|gtest_add_tests)\s*\("),
    outputs=("cmake-build",),
    has_members=always,
)
MAKE = Tool(
    name="Make",
    marks=("Makefile",),
    program="make",
    test="make test",
    has_tests=says("Makefile", r"^test *:(?!=)"),
)

STACKS: tuple[Stack, ...] = (Python(), Node(), CARGO, GO, MAVEN, GRADLE, CMAKE)
