#!/bin/sh
# Takes the default user's password from the same variable as the published image.
set -eu
digest=$(printf %s "$CLICKHOUSE_PASSWORD" | sha256sum | cut -d ' ' -f 1)
mkdir -p /etc/clickhouse-server/config.d /etc/clickhouse-server/users.d
echo '<yandex><listen_host replace="1">0.0.0.0</listen_host></yandex>' >/etc/clickhouse-server/config.d/listen.xml
cat >/etc/clickhouse-server/users.d/default.xml <<XML
<yandex><users><default>
  <password remove="1"/>
  <password_sha256_hex>$digest</password_sha256_hex>
  <networks replace="1"><ip>::/0</ip></networks>
</default></users></yandex>
XML
exec setpriv --reuid clickhouse --regid clickhouse --clear-groups \
    clickhouse-server --config-file /etc/clickhouse-server/config.xml
