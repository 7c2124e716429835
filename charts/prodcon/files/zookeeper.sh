#!/usr/bin/env bash
# Starts one server of the bundled ensemble, or answers a probe.
set -euo pipefail

KEEP_SNAPSHOTS=3

ask() {
  exec 3<>/dev/tcp/127.0.0.1/2181
  echo "$1" >&3
  cat <&3
}

settings() {
  cat <<END
dataDir=/data
clientPort=2181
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
  ((SERVERS > 1)) || return 0
  cat <<END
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
  purge_forever &
  # From 3.9.4, FIPS mode is on unless turned off, and forbids the DIGEST-MD5 that the servers use with each other.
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
