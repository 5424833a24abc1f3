#!/usr/bin/env bash
# Usage: tests/compat/write.sh NAME
# Writes a sample of every file format, as this build has them, into tests/compat/NAME. Run it when a format's
# version rises. Never change an older sample: tests/system/api/test_compat.py holds each later build to it.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"
PATH=$PWD/../../build/bin:$PATH
mkdir "${1:?name the sample}"
cd "$1"

graph_partition --nodes ../nodes.csv --edges ../edges.csv --undirected --num_partitions 2 --output graph
graph_query --data_dir graph dump nodes >nodes.csv
graph_query --data_dir graph dump edges >edges.csv

for conf in ../*.conf; do
    model=models/$(basename "$conf" .conf)
    # Two parameter servers leave checkpoints of two parts.
    graph_cluster --data_dir graph --ps 2 -- --conf "$conf" --model_dir "$model"
    graph_trainer --data_dir graph --model_dir "$model" --mode export
    rm -r "$model/logs"
done

# Features and history in 16 bits.
mkdir half
graph_partition --nodes ../nodes.csv --edges ../edges.csv --undirected --num_partitions 2 --output half/graph \
    --float_type float16,history=bfloat16
model=half/models/history
graph_cluster --data_dir half/graph --ps 2 -- --conf ../history.conf --history_type bfloat16 --model_dir $model
graph_trainer --data_dir half/graph --model_dir $model --mode export
rm -r $model/logs

# An index on each kind of column that takes one.
graph_partition --nodes ../nodes.csv --edges ../edges.csv --undirected --num_partitions 2 --output indexed/graph \
    --index rank --index colour --index note --index stars

# A graph with updates, and its compaction after the first of them. Both have the log.
graph_partition --nodes ../nodes.csv --edges ../edges.csv --undirected --num_partitions 2 --output updated/graph
update() { graph_update --data_dir updated/graph "$@"; }
update --batch_id first --nodes - <<<$'id,type,label,x,colour\nnew,user,middle,1 2,amber\n1,item,low,3 4,red'
graph_partition --compact updated/graph --output updated/compacted
update --edges - <<<$'src,dst,type,weight,time,stars\nnew,4,rates,0.25,3,5'
update --remove_nodes - <<<$'id\n7'
graph_query --data_dir updated/graph dump nodes >updated/nodes.csv
graph_query --data_dir updated/graph dump edges >updated/edges.csv

../../../build/venv/bin/python ../write_tables.py tables
