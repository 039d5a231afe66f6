"""The bpftrace program. It prints a line `KEY KIND PID A B TEXT` for each use of a watched file, and nothing else.

bpftrace takes no input, so the trainer gives its orders as `posix_fadvise(file, SECRET, number, ORDER)`, a call that
fails in the kernel but passes a tracepoint first.
"""

from enum import IntEnum

EVENTS_PER_STEP = 1024
"""The limit for each file, so that one agent cannot fill the buffers that all sandboxes share."""


class BpfOrder(IntEnum):
    GREET = 100
    WATCH = 101
    REPORT = 103
    FORGET = 104


# Calls that read by a route whose offsets are not followed, and the argument that names the file.
UNRANGED = {
    "readv": "fd",
    "preadv": "fd",
    "preadv2": "fd",
    "sendfile64": "in_fd",
    "splice": "fd_in",
    "copy_file_range": "fd_in",
}
IN_SANDBOX = "curtask->thread_pid->level > @level"  # in a process namespace below the trainer's


def program(secret: int) -> str:
    unranged = (
        f"tracepoint:syscalls:sys_enter_{call} /@opener[pid]/ {{ {_find(f'args->{argument}')} {_send('copy')} }}"
        for call, argument in UNRANGED.items()
    )
    return "\n".join([_orders(secret), _uses(), *unranged])


def _orders(secret: int) -> str:
    return f"""
tracepoint:syscalls:sys_enter_fadvise64 /args->offset == {secret} && uid == 0/ {{
    {_file("args->fd")}
    $key = (uint64)args->len;
    $order = args->advice;
    if ($order == {BpfOrder.GREET}) {{
        @level = (uint64)curtask->thread_pid->level;
        printf("0 ready %d 0 0\\n", {_pid_at("@level")});
    }}
    if ($order == {BpfOrder.WATCH}) {{
        @watched[(uint64)$file->f_inode] = $key;
        @limit[$key] = (uint64){EVENTS_PER_STEP};
    }}
    if ($order == {BpfOrder.REPORT}) {{
        printf("%llu report 0 %llu %llu\\n", $key, @sent[$key], @limit[$key]);
        @limit[$key] = @sent[$key] + {EVENTS_PER_STEP};
    }}
    if ($order == {BpfOrder.FORGET}) {{
        delete(@watched[(uint64)$file->f_inode]);
        delete(@sent[$key]); delete(@limit[$key]);
    }}
}}"""


def _uses() -> str:
    """`@opener` holds the processes that opened a watched file, and their children. Other reads need no lookup."""
    return f"""
tracepoint:syscalls:sys_exit_open* /args->ret >= 0/ {{
    {_find("args->ret")}
    if (!$key || ($file->f_flags & 0x200000 /* O_PATH */) || !({IN_SANDBOX})) {{ return; }}
    @opener[pid] = 1;
    {_send("open")}
}}
tracepoint:syscalls:sys_enter_read /@opener[pid]/ {{
    {_find("args->fd")}
    {_send("read", "$file->f_pos", "$file->f_pos + args->count")}
}}
tracepoint:syscalls:sys_enter_pread64 /@opener[pid]/ {{
    {_find("args->fd")}
    {_send("read", "args->pos", "args->pos + args->count")}
}}
tracepoint:syscalls:sys_enter_mmap /!(args->flags & 0x20)/ {{  // not MAP_ANONYMOUS
    {_find("args->fd")}
    {_send("map", "args->off", "args->off + args->len")}
}}
tracepoint:sched:sched_process_fork /@opener[pid]/ {{ @opener[(uint64)args->child_pid] = 1; }}
tracepoint:sched:sched_process_exit {{ delete(@opener[tid]); }}"""


def _file(descriptor: str) -> str:
    table = "$table = curtask->files->fdt;"
    check = f"if ((uint32){descriptor} >= $table->max_fds) {{ return; }}"
    return f"{table} {check} $file = (struct file *)*kptr((uint64 *)((uint64)$table->fd + 8 * (uint32){descriptor}));"


def _find(descriptor: str) -> str:
    return f"{_file(descriptor)} $node = $file->f_inode; $key = @watched[(uint64)$node];"


def _pid_at(level: str) -> str:
    numbers = "(uint64)curtask->group_leader->thread_pid + sizeof(struct pid)"
    return f"((struct upid *)({numbers} + sizeof(struct upid) * {level}))->nr"


def _send(kind: str, first: str = "0", second: str = "0") -> str:
    """Process ids are given as the trainer sees them."""
    command = "buf(uptr(curtask->mm->arg_start), curtask->mm->arg_end - curtask->mm->arg_start)"
    return f"""if ($key && {IN_SANDBOX}) {{
        if (@sent[$key] < @limit[$key]) {{
            printf("%llu {kind} %d %llu %llu %r\\n", $key, {_pid_at("@level")},
                   (uint64)({first}), (uint64)({second}), {command});
            @sent[$key]++;
        }}
    }}"""
