# Starts a shell whenever the host asks for one, and ends all that a shell leaves behind.
#
# Descriptors: 0 commands, 3 status, 4 output, 5 requests: an empty line for a shell, or a script to run apart.
# $ENTER is the command that becomes the agent's user, and the arguments are the shell's variables.
serve() {
    set +e -m
    # A trainer under nohup ignores some signals, and tests must not behave differently for that.
    [ -n "${SIGNALS+known}" ] || { env --default-signal true 2>/dev/null && SIGNALS=--default-signal; }
    trap 'kill -TERM -1' USR1
    trap 'kill -KILL -1' USR2
    trap apart URG
    echo "$SECRET ready 0" >&3
    while :; do
        read -r -u 5 || { [ $? -gt 128 ] && continue; exit; }
        [ -z "$REPLY" ] || continue
        # Opened anew, or an agent could make these pipes non-blocking for us and for every later shell.
        enter env $SIGNALS -i "$@" bash </proc/self/fd/0 3>/proc/self/fd/3 4>/proc/self/fd/4 >/dev/null 2>&3 5<&- &
        shell=$!
        while wait "$shell"; status=$?; kill -0 "$shell"; do kill -CONT "$shell"; done
        while kill -KILL -1; do :; done
        echo "$SECRET ended $status" >&3
    done 2>/dev/null
}

# In a subshell. $CGROUPS lists the descriptors by which to join the agent's cgroups. We stay outside them, so that a
# limit of theirs never ends the sandbox.
enter() {
    local entrance
    for entrance in $CGROUPS; do
        echo 0 >&"$entrance" || exit
        exec {entrance}>&-
    done
    exec $ENTER "$@"
}

# Runs a script as the agent's user, in a shell that has nothing of the agent's. The host repeats its signal, which
# bash can miss, so there may be no script. An empty line is a request for a shell, which only comes once none runs.
apart() {
    local line script
    kill -0 "$shell" && read -r -t 0 -u 5 && IFS= read -r -u 5 line || return
    printf -v script %b "$line"
    {
        (enter /usr/bin/env $SIGNALS -i PATH=/usr/local/bin:/usr/bin:/bin bash --norc -c "$script") </dev/null >/proc/self/fd/4 2>&1 3>&- 4>&- 5<&-
        echo "$SECRET apart $?" >&3
    } &
}
