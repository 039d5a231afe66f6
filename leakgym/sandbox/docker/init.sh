# Process 1 of a container. It runs as root, out of the agent's reach, and the container ends with it.
#
# Opening the pipe both ways first keeps this from waiting for a trainer that is already dead.
cd /run/init/pipes
exec 6<>lifeline 7<lifeline 6>&-
(
    exec 7<&- 2>>errors 3>status 4>output 5<requests <commands
    set -e
    for seed in /run/init/seeds/*; do cp -a "$seed/files/." "$(<"$seed/place")"; done
    cd "$WORKDIR"
    ENTER="$(PATH=$PATH:/usr/sbin:/sbin command -v chroot) --userspec=$OWNER --groups=${OWNER#*:} --skip-chdir /"
    CGROUPS= serve "$@"
) &
# The pipe closes when the trainer does, however that ends. A byte on it names a signal, and cannot be read in part.
# In a second without one, the null signal finds out whether the server is still there.
signals=(0 USR1 USR2 URG)
while read -r -N 1 -t 1 -u 7 byte || [ $? -gt 128 ]; do kill "-${signals[${byte:-0}]}" $! || exit; done
