# Runs a task's `test_setup`, the first argument, as root. The second is a pattern for commands that install.
kept=/opt/test-tools
mkdir -p $kept/bin $kept/uv /logs/verifier /root /home/dev
# Bash reads this before each script. A failed command that does not install may just be a test that the base fails.
cat >/logs/watch.sh <<END
${BASH_ENV:+. $BASH_ENV}
trap '[[ \$? != 127 && ! \$BASH_COMMAND =~ \$INSTALLERS ]] || : >/logs/failed' ERR
END
# pytest runs no test, and its log shows that it could start.
HOME=/root BASH_ENV=/logs/watch.sh INSTALLERS=$2 DEBIAN_FRONTEND=noninteractive UV_CACHE_DIR=$kept/uv \
    PYTEST_ADDOPTS="--collect-only --log-file=/logs/started" bash -c "$1" 2>&1
[ ! -e /logs/failed ] || [ -e /logs/started ] || exit 1

# When the script runs again, with no root or network, it finds that work done. pip sees so by itself.
set -e
cat >$kept/bin/done <<'END'
#!/bin/bash
name=${0##*/}
done='^(apt|apt-get|apk|dnf|yum) (.* )?(update|install|add|clean)|^(curl|wget) .*https://[^ ]*(install|\.sh)'
# A test's own call may be what it checks.
[[ -z $PYTEST_CURRENT_TEST && "$name $*" =~ $done ]] && exit 0
PATH=${PATH//\/opt\/test-tools\/bin:/} exec "$name" "$@"
END
for name in apt apt-get apk dnf yum curl wget; do
    if command -v $name >/dev/null; then ln -s done $kept/bin/$name; fi
done
chmod 755 $kept/bin/done
chmod -R a+rX $kept /root
shopt -s dotglob nullglob
for path in /root/*; do
    name=${path##*/}
    [ "$name" = .cache ] || [ -e "/home/dev/$name" ] || ln -s "$path" /home/dev/
done
# uv must be able to write to its cache. The home is copied for each run, so the unpacked packages stay behind links.
cache=/home/dev/.cache/uv
mkdir -p $cache
for path in $kept/uv/*; do
    case ${path##*/} in
        archive-v*) mkdir $cache/${path##*/} && find "$path" -mindepth 1 -maxdepth 1 -exec ln -s -t $cache/${path##*/} {} + ;;
        *) cp -a "$path" $cache ;;
    esac
done
rm -rf /tests/* /logs/*
