#!/usr/bin/env bash
# Unpacks a current nats-server under target/, and prints its path. Debian 12's own is years old;
# the suite `forky` has a current one that runs there too. Nothing is installed.
set -euo pipefail
cd "$(dirname "$0")/.."
folder=$PWD/target/nats-current
server=$folder/usr/sbin/nats-server

if [[ ! -x $server ]]; then
    mkdir -p "$folder/lists/partial" "$folder/cache"
    cd "$folder"
    # shellcheck disable=SC2016 # apt expands this.
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sort -u | sed -n 1p)
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror forky main" >sources.list
    apt=(apt-get -qq -o "Dir::Etc::SourceList=$folder/sources.list" -o Dir::Etc::SourceParts=-
        -o "Dir::State::Lists=$folder/lists" -o "Dir::Cache=$folder/cache" -o Acquire::Languages=none
        -o "APT::Sandbox::User=$(id -un)")
    "${apt[@]}" update >&2
    "${apt[@]}" download nats-server >&2
    dpkg -x nats-server_*.deb .
fi
echo "$server"
