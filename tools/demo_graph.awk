# Writes the demo's nodes.csv and edges.csv into the current folder. Each node belongs to a community, which is
# its label. Its features hint at that only weakly, but most of its edges stay inside, so a model that looks at
# neighbours does far better than one that does not.

# Park and Miller's generator, since rand() differs from one awk to the next.
function uniform() {
    state = state * 16807 % 2147483647
    return state / 2147483647
}

function below(limit) {
    return int(uniform() * limit)
}

function noise() {
    return 2 * (uniform() + uniform() + uniform()) - 3
}

function write_node(node,    community, draw, features, i) {
    community = node % communities
    draw = uniform()
    for (i = 0; i < width; i++)
        features = features sprintf("%s%.3f", i ? " " : "", noise() + hint * (i % communities == community))
    print node "," names[community + 1] "," (draw < 0.6 ? "train" : draw < 0.8 ? "valid" : "test") "," \
        features > "nodes.csv"
}

function write_edges(node,    other, i) {
    for (i = 0; i < edges_per_node; i++) {
        other = below(nodes)
        if (uniform() < share_inside) other += node % communities - other % communities
        if (other != node) print node "," other > "edges.csv"
    }
}

BEGIN {
    communities = split("art music science sport travel", names)
    nodes = 600 * communities
    width = 4 * communities
    hint = 0.5
    edges_per_node = 6
    share_inside = 0.75
    state = 1

    print "id,label,split,features" > "nodes.csv"
    print "src,dst" > "edges.csv"
    for (n = 0; n < nodes; n++) {
        write_node(n)
        write_edges(n)
    }
}
