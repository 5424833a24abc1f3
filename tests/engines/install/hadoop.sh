#!/usr/bin/env bash
# Installs Hadoop's mini cluster from Maven Central: jars in FOLDER/jars, and our main class in FOLDER/classes.
set -euo pipefail

folder=${1:?usage: hadoop.sh FOLDER}
source=$(dirname "${BASH_SOURCE[0]}")/MiniCluster.java
version=3.3.6
artifacts=(
    "org.apache.hadoop:hadoop-client-api:$version"
    "org.apache.hadoop:hadoop-client-runtime:$version"
    "org.apache.hadoop:hadoop-client-minicluster:$version"
    org.slf4j:slf4j-reload4j:1.7.36
    org.mockito:mockito-core:2.28.2
    org.bouncycastle:bcpkix-jdk15on:1.70
    javax.xml.bind:jaxb-api:2.3.1
)

for program in mvn javac; do
    command -v $program >/dev/null || {
        echo "Hadoop's mini cluster needs $program: install Debian's maven and default-jdk-headless" >&2
        exit 1
    }
done

"$(dirname "${BASH_SOURCE[0]}")/../../../tools/fetch_jars.sh" "$folder" "${artifacts[@]}"
if [[ ! $folder/classes/MiniCluster.class -nt $source ]]; then
    javac -proc:none -cp "$folder/jars/*" -d "$folder/classes" "$source"
fi
