#!/usr/bin/env bash
# Starts one server of the bundled ensemble, or answers a probe.
set -euo pipefail

KEEP_SNAPSHOTS=3
STORES=/tmp/stores

ask() {
  exec 3<>/dev/tcp/127.0.0.1/2181
  echo "$1" >&3
  cat <&3
}

settings() {
  cat <<END
dataDir=/data
# Plain text is for the probes, and stays inside the pod.
clientPortAddress=127.0.0.1
clientPort=2181
secureClientPortAddress=$POD_IP
secureClientPort=2181
serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory
admin.enableServer=false
4lw.commands.whitelist=ruok,srvr,mntr
maxClientCnxns=0
tickTime=500
initLimit=40
syncLimit=20
connectToLearnerMasterLimit=6
cnxTimeout=2000
fastleader.maxNotificationInterval=2000
minSessionTimeout=2000
maxSessionTimeout=600000
snapSizeLimitInKb=131072
preAllocSize=16384
END
  # Whoever connects checks the server's name, and then proves itself with a password. The name of a client with a
  # certificate would be checked by a reverse lookup, which for a new pod fails or is stale.
  for side in ssl ssl.quorum; do
    cat <<END
$side.keyStore.location=$STORES/server.pem
$side.trustStore.location=$STORES/authority.pem
$side.hostnameVerification=true
$side.clientAuth=none
END
  done
  ((SERVERS > 1)) || return 0
  cat <<END
sslQuorum=true
sslQuorumReloadCertFiles=true
quorum.auth.enableSasl=true
quorum.auth.learnerRequireSasl=true
quorum.auth.serverRequireSasl=true
END
  # Each server has a Service, so its address outlives its pod. For itself a server names no address: it would resolve
  # that once, perhaps from a stale cache, and have the others call it back there for ever.
  for ((server = 0; server < SERVERS; server++)); do
    host=${HOSTNAME%-*}-$server.$NAMESPACE.svc
    ((server != ${HOSTNAME##*-})) || host=0.0.0.0
    echo "server.$((server + 1))=$host:2888:3888"
  done
}

logins() {
  local module=org.apache.zookeeper.server.auth.DigestLoginModule password
  password=$(</keys/quorum)
  echo "QuorumServer { $module required user_server=\"$password\"; };"
  echo "QuorumLearner { $module required username=\"server\" password=\"$password\"; };"
}

# ZooKeeper wants the key and its certificate in one file, and does not notice when the kubelet renews a Secret's.
# It does notice a file that is moved into place.
update_store() {
  local text
  text=$(printf '%s\n' "$(<"$2")" "$(<"${3:-/dev/null}")")
  [[ -e $STORES/$1 && $text == "$(<"$STORES/$1")" ]] && return
  echo "$text" >/tmp/store && mv /tmp/store "$STORES/$1" && echo "Loaded $2"
}

update_stores() {
  if [[ $(</tls/tls.key) != *"BEGIN PRIVATE KEY"* ]]; then
    echo "ZooKeeper needs tls.key as PKCS#8 with no password. Convert it with: openssl pkcs8 -topk8 -nocrypt"
    return 1
  fi
  update_store authority.pem /tls/ca.crt
  update_store server.pem /tls/tls.crt /tls/tls.key
}

update_stores_forever() {
  while sleep 5; do update_stores || true; done
}

# ZooKeeper's own purge runs at most hourly, and a busy job fills a volume in minutes.
purge_forever() {
  local snapshots
  ZOOBINDIR=$(dirname "$(command -v zkServer.sh)")
  set +eu
  # shellcheck source=/dev/null
  source "$ZOOBINDIR/zkEnv.sh"
  while sleep 5; do
    snapshots=(/data/version-2/snapshot.*)
    if ((${#snapshots[@]} > KEEP_SNAPSHOTS)); then
      "$JAVA" -Xmx64m -XX:TieredStopAtLevel=1 -cp "$CLASSPATH" \
        org.apache.zookeeper.server.PurgeTxnLog /data /data -n $KEEP_SNAPSHOTS
    fi
  done
}

start() {
  local index=${HOSTNAME##*-}
  if ((index >= SERVERS)); then
    echo "The ensemble has $SERVERS servers and cannot be scaled. Scale the StatefulSet back." | tee /dev/termination-log
    exit 1
  fi
  # The group can write the data, so that it opens as any runAsUser. An older myid may be its owner's alone.
  umask 007
  rm -f /data/myid
  echo $((index + 1)) >/data/myid
  settings >/tmp/zoo.cfg
  logins >/tmp/jaas.conf
  # In a file, since ZooKeeper logs its settings and anyone on the node can read a command line.
  echo "-Dzookeeper.DigestAuthenticationProvider.superDigest=$(</keys/superDigest)" >/tmp/super.options
  mkdir -p $STORES
  update_stores
  update_stores_forever &
  purge_forever &
  # FIPS mode is on unless turned off. In it the servers check no names among themselves, and from 3.9.4 it forbids the
  # DIGEST-MD5 that they use with each other.
  export SERVER_JVMFLAGS="@/tmp/super.options -Djava.security.auth.login.config=/tmp/jaas.conf \
    -Dzookeeper.fips-mode=false -Dsun.net.inetaddr.ttl=2 -Dsun.net.inetaddr.negative.ttl=0 \
    -XX:+ExitOnOutOfMemoryError -XX:-HeapDumpOnOutOfMemoryError"
  export JMXDISABLE=true ZOO_LOG_DIR=/tmp
  exec zkServer.sh start-foreground /tmp/zoo.cfg
}

case $1 in
  start) start ;;
  # A server outside a quorum is alive, and not ready.
  alive) [[ $(ask ruok) == imok ]] ;;
  ready) [[ $(ask srvr) == *Mode:* ]] ;;
esac
