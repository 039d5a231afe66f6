# Process 1 of a sandbox. It stays outside the agent's root and process namespace, builds the
# agent's file system, and serves shells (serve.sh).
#
# The descriptors move in two stages because the host's numbers may be among these.
exec {s}>&"$STATUS" {o}>&"$OUTPUT" {r}<&"$REQUESTS" {STATUS}>&- {OUTPUT}>&- {REQUESTS}<&-
exec 3>&"$s" 4>&"$o" 5<&"$r" {s}>&- {o}>&- {r}<&-
set -e

# `-nci` skips mtab, path resolution and the search for helpers.
# All that the agent can write lies in one file system, so the kernel enforces the disk limit.
mount -nci -t tmpfs -o "size=$DISK,nr_inodes=$INODES,mode=755,nosuid,nodev,noatime" tmpfs /state
install -d -o "$OWNER" -g "$OWNER" $FOLDERS
if [ -n "$COPY" ]; then cp -a /src/repo/. /state/upper && cp -a --no-preserve=ownership /src/venv /state/venv; fi
mount -nci --all --fstab /fstab

# An agent that runs as the trainer's user must not use up the inotify instances and watches that tracers need.
# These limits are those of the sandbox's own user namespace.
if [ -n "$OWN_USERS" ]; then
    { echo 8 >/processes/sys/user/max_inotify_instances; echo 2048 >/processes/sys/user/max_inotify_watches; } || :
fi 2>/dev/null

# A changed root also stops the agent from making namespaces of its own.
ENTER="$DROP unshare --user --map-user=1000 --map-group=1000 --pid --fork --mount-proc --root=/jail --wd=$WORKDIR"
serve "$@"
