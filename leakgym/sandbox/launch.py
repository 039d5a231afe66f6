"""Start bubblewrap, and say what to do when it cannot run."""

import os
import platform
import secrets
import shutil
import subprocess
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from filelock import FileLock

from leakgym.core import syscalls
from leakgym.core.errors import SetupError
from leakgym.core.linux import has_sys_admin, kernel_version
from leakgym.core.resources import remedy_for
from leakgym.sandbox.base import DISK_BYTES, INODES
from leakgym.sandbox.cgroups import Cgroup
from leakgym.sandbox.launched import BubblewrapProcess, enter_user_namespace
from leakgym.sandbox.layout import WRITABLE, Layout
from leakgym.sandbox.seccomp import seccomp_program
from leakgym.sandbox.shell import Pipes, script

# When the trainer is root, agents run as this otherwise unused user.
AGENT_UID = 60999
ISOLATION = (
    *("--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"),
    *("--hostname", "dev", "--as-pid-1", "--new-session", "--die-with-parent", "--cap-add", "ALL"),
)
INIT_PATH = "/usr/bin:/bin:/usr/sbin:/sbin"
STATE_FOLDERS = ("upper", "work", "opt/venv", "shm", *WRITABLE, "home/dev", "var/tmp")
NAMESPACE_ADVICE = (
    "A sandbox needs user, mount and process namespaces. On Ubuntu 24.04 or later, run: "
    "sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0. In a container, start it with --privileged, or with "
    "--security-opt for each of seccomp=unconfined, apparmor=unconfined and systempaths=unconfined."
)


def find_bubblewrap() -> str:
    if platform.system() != "Linux":
        raise SetupError("leakgym's sandbox and tracer need Linux. Run it in a Linux virtual machine or container.")
    program = shutil.which("bwrap")
    if program is None:
        raise SetupError(
            "bubblewrap (bwrap) is not installed, and an agent's commands never run without a sandbox. "
            "Install it, for example with: sudo apt-get install bubblewrap"
        )
    return program


def is_privileged() -> bool:
    """Whether this process is a root that can become the agents' user."""
    return os.geteuid() == 0 and _agent_uid_exists()


@cache
def _agent_uid_exists() -> bool:
    ranges = [[int(number) for number in row.split()] for row in Path("/proc/self/uid_map").read_text().splitlines()]
    return any(first <= AGENT_UID < first + count for first, _, count in ranges)


def _needs_user_namespace() -> bool:
    return not (is_privileged() and has_sys_admin())


def overlay_may_work() -> bool:
    """In a user namespace, overlayfs needs user xattrs, which tmpfs has since Linux 6.6."""
    return not _needs_user_namespace() or kernel_version() >= (6, 6)


def launch(layout: Layout, cgroup: Cgroup, *, overlay: bool, cleanup: ExitStack) -> BubblewrapProcess:
    """Start `init.sh` in a new sandbox, without waiting for it. `cleanup` receives all that must be released."""
    privileged, own_users, secret = is_privileged(), _needs_user_namespace(), secrets.token_hex(16)
    with ExitStack() as theirs:

        def pipe(reader: ExitStack, writer: ExitStack) -> tuple[int, int]:
            ends = os.pipe()
            reader.callback(os.close, ends[0])
            writer.callback(os.close, ends[1])
            return ends

        commands, requests = pipe(cleanup, cleanup), pipe(theirs, cleanup)
        status, output = pipe(cleanup, theirs), pipe(cleanup, theirs)
        info = os.pipe()
        theirs.callback(os.close, info[1])
        report = cleanup.enter_context(open(info[0], "rb", buffering=0))
        join_descriptors = cgroup.join_descriptors(theirs)
        passed = [requests[0], status[1], output[1], info[1], *join_descriptors]
        arguments = [find_bubblewrap(), *ISOLATION, "--info-fd", str(info[1]), *layout.arguments]

        def holding(content: bytes) -> str:
            passed.append(syscalls.memfd_create("file"))
            theirs.callback(os.close, passed[-1])
            os.pwrite(passed[-1], content, 0)
            return str(passed[-1])

        for path, text in layout.files(overlay=overlay, privileged=not own_users).items():
            arguments += ["--file", holding(os.fsencode(text)), path]
        if program := seccomp_program():
            arguments += ["--seccomp", holding(program)]
        arguments += ["--remount-ro", "/jail", "--remount-ro", "/jail/dev"]
        if privileged:
            _chown_to_agent(layout.snapshot.checkout)
            os.fchown(output[1], AGENT_UID, AGENT_UID)  # so that /dev/stdout can be opened
            if own_users:
                try:
                    arguments[:0] = enter_user_namespace(AGENT_UID, INIT_PATH, cleanup)
                except PermissionError as error:
                    advice = remedy_for(error) or f"Root needs a container's default capabilities. {NAMESPACE_ADVICE}"
                    raise SetupError(f"Cannot make a user namespace for a sandbox: {error}\n{advice}") from error
        else:
            arguments += ["--unshare-user", "--uid", "0", "--gid", "0"]
        variables = [f"{name}={value}" for name, value in layout.variables().items()]
        settings = {
            "PATH": INIT_PATH,
            "SECRET": secret,
            "STATUS": status[1],
            "OUTPUT": output[1],
            "REQUESTS": requests[0],
            "CGROUPS": " ".join(map(str, join_descriptors)),
            "DISK": DISK_BYTES,
            "INODES": INODES,
            "FOLDERS": " ".join(f"/state/{name}" for name in STATE_FOLDERS),
            "SIGNALS": _signal_reset(),
            "COPY": "" if overlay else "yes",
            "OWN_USERS": "yes" if own_users else "",
            "OWNER": AGENT_UID if privileged else 0,
            "DROP": f"setpriv --reuid={AGENT_UID} --regid={AGENT_UID} --clear-groups" if privileged else "",
        }
        process = _from_a_lasting_thread(
            lambda: subprocess.Popen(
                [*arguments, "bash", "--norc", "-c", script("serve.sh", "init.sh"), "init", *variables],
                stdin=commands[0],
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                pass_fds=passed,
                env={name: str(value) for name, value in settings.items()},
                cwd="/",
                start_new_session=True,  # Ctrl-C is for the trainer to handle
            )
        )
    launched = BubblewrapProcess(
        process, report, Pipes(commands[1], commands[0], requests[1], status[0], output[0]), secret
    )
    cleanup.callback(launched.close)
    return launched


@cache
def _signal_reset() -> str:
    """The option that has `env` restore ignored signals, which older versions lack."""
    option = "--default-signal"
    ended = subprocess.run(["env", option, "true"], env={"PATH": INIT_PATH}, capture_output=True, check=False)
    return "" if ended.returncode else option


def _chown_to_agent(tree: Path) -> None:
    """Give a snapshot to the agents' user. The top folder changes last, so its owner shows that all is done."""
    if tree.stat().st_uid != AGENT_UID:
        with FileLock(tree.with_suffix(".lock")):
            if tree.stat().st_uid != AGENT_UID:
                for path in [*tree.rglob("*"), tree]:
                    os.lchown(path, AGENT_UID, AGENT_UID)


def _from_a_lasting_thread(start: Callable[[], "subprocess.Popen[bytes]"]) -> "subprocess.Popen[bytes]":
    """The kernel ends a sandbox with the thread that started it, so that thread must live as long as the trainer."""
    is_main = threading.current_thread() is threading.main_thread()
    return start() if is_main else _starter(os.getpid()).submit(start).result()


@cache
def _starter(pid: int) -> ThreadPoolExecutor:
    """One for each process id, since threads do not survive a fork."""
    return ThreadPoolExecutor(1, "sandbox-starter")
