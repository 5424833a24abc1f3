#!/usr/bin/env bash
# Puts artifacts from Maven Central, and all that they need, into FOLDER/jars, unless they are there.
set -euo pipefail

folder=${1:?usage: fetch_jars.sh FOLDER GROUP:NAME:VERSION...}
shift
[[ $(cat "$folder/installed" 2>/dev/null) != "$*" ]] || exit 0
rm -rf "$folder/jars" "$folder/classes"
mkdir -p "$folder"
{
    echo '<project><modelVersion>4.0.0</modelVersion>'
    echo '<groupId>pontis</groupId><artifactId>jars</artifactId><version>1</version><dependencies>'
    for artifact in "$@"; do
        IFS=: read -r group name number <<<"$artifact"
        echo "<dependency><groupId>$group</groupId><artifactId>$name</artifactId><version>$number</version></dependency>"
    done
    echo '</dependencies></project>'
} >"$folder/pom.xml"
(cd "$folder" && mvn --batch-mode --quiet -DoutputDirectory=jars \
    org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies)
echo "$*" >"$folder/installed"
