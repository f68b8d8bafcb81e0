#!/bin/sh
# loopback.sh PREFIX COMMAND...: run a command with the ROS in PREFIX, in a network that has only `lo`.
# It has its own shared memory too, and whatever it starts ends with it.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
prefix=$1
shift
export AMENT_PREFIX_PATH="$prefix"
for packages in "$prefix"/lib/python*/site-packages; do export PYTHONPATH="$packages:$here${PYTHONPATH:+:$PYTHONPATH}"; done
export LD_LIBRARY_PATH="$prefix/lib"
for bundled in "$packages"/ros_*.libs; do LD_LIBRARY_PATH="$LD_LIBRARY_PATH:$bundled"; done
export RMW_IMPLEMENTATION=rmw_fastrtps_cpp FASTDDS_DEFAULT_PROFILES_FILE="$here/loopback.xml"
export ROS_DOMAIN_ID=87 ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST ROS_HOME=/dev/shm/ros
unset ROS_STATIC_PEERS ROS_DISCOVERY_SERVER
exec unshare --map-root-user --net --pid --kill-child --mount-proc \
    sh -ec 'ip link set lo up; mount -t tmpfs tmpfs /dev/shm; "$@"' sh "$@"
