#!/usr/bin/env bash
# Builds stand-ins for the published base images, for a machine that can reach no registry.
# Needs root, debootstrap and a Rust toolchain. local.env makes Compose use them.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
suite=bookworm
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# import NAME ROOT [CHANGE...]: makes an image of a folder.
import() {
    local name=$1 root=$2 changes=()
    shift 2
    for change in "$@"; do changes+=(--change "$change"); done
    tar -C "$root" --exclude='./var/cache/apt/*' --exclude='./var/lib/apt/lists/*' \
        --exclude='./usr/share/doc/*' --exclude='./usr/share/locale/*' --exclude='./usr/share/man/*' -c . |
        docker import "${changes[@]}" - "breakwater-base/$name" >/dev/null
    echo "built breakwater-base/$name"
}

# derive NAME PACKAGE...: a copy of the minimal system with more packages, in $work/NAME.
derive() {
    local root=$work/$1
    shift
    cp -a "$work/debian" "$root"
    printf '#!/bin/sh\nexit 101\n' | install -m 755 /dev/stdin "$root/usr/sbin/policy-rc.d"
    DEBIAN_FRONTEND=noninteractive chroot "$root" apt-get install -qq -y --no-install-recommends "$@" >"$work/log" 2>&1 ||
        { cat "$work/log" >&2; exit 1; }
}

debootstrap --variant=minbase "$suite" "$work/debian" >"$work/log" || { cat "$work/log" >&2; exit 1; }
import debian "$work/debian" 'CMD ["bash"]'
chroot "$work/debian" apt-get update -qq

derive rust gcc libc6-dev
toolchain=$(rustc --print sysroot)
mkdir -p "$work/rust/usr/local/rust" "$work/rust/usr/local/cargo"
cp -a "$toolchain/bin" "$toolchain/lib" "$work/rust/usr/local/rust"
# The locked crates go in too, so that the build needs no network.
(cd "$here/../.." && CARGO_HOME="$work/rust/usr/local/cargo" cargo fetch --quiet --locked)
import rust "$work/rust" 'ENV PATH=/usr/local/rust/bin:/usr/bin:/bin CARGO_HOME=/usr/local/cargo CARGO_NET_OFFLINE=true'

derive redis redis-server
import redis "$work/redis" 'USER redis' 'CMD ["redis-server"]'

derive postgres postgresql
install -m 755 "$here/postgres-entrypoint.sh" "$work/postgres/usr/local/bin/entrypoint"
rm -r "$work"/postgres/var/lib/postgresql/*
chroot "$work/postgres" install -d -m 700 -o postgres /var/lib/postgresql/data
import postgres "$work/postgres" 'USER postgres' 'ENTRYPOINT ["entrypoint"]' \
    'ENV PATH=/usr/local/bin:/usr/lib/postgresql/15/bin:/usr/bin:/bin PGDATA=/var/lib/postgresql/data'

derive prometheus prometheus wget
chroot "$work/prometheus" install -d -o nobody /prometheus
import prometheus "$work/prometheus" 'USER nobody' 'ENTRYPOINT ["prometheus"]'

derive clickhouse clickhouse-server clickhouse-client
install -m 755 "$here/clickhouse-entrypoint.sh" "$work/clickhouse/usr/local/bin/entrypoint"
import clickhouse "$work/clickhouse" 'ENTRYPOINT ["/usr/local/bin/entrypoint"]'
