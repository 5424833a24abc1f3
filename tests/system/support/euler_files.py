"""Writes graphs in Euler's formats."""

import json
import struct

GROUPS = {"uint64": "Q", "float": "f", "binary": "B"}


def slots(uint64=(), floats=(), binary=()):
    values = zip(GROUPS, (uint64, floats, binary), strict=True)
    return {f"{group}_feature": {str(i): slot for i, slot in enumerate(items)} for group, items in values}


def block(node_id, node_type=0, weight=1, edges=(), **features):
    """A record of Euler 1. An edge is its dst, type and weight, and its slots if it has a record."""
    neighbor, records = {"0": {}, "1": {}}, []
    for dst, edge_type, edge_weight, *rest in edges:
        neighbor[str(edge_type)][str(dst)] = edge_weight
        head = {"src_id": node_id, "dst_id": dst, "edge_type": edge_type, "weight": edge_weight}
        records += [head | edge_slots for edge_slots in rest]
    head = {"node_id": node_id, "node_type": node_type, "node_weight": weight}
    return head | {"neighbor": neighbor, **slots(**features), "edge": records}


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def pack(code, values):
    return struct.pack(f"<{len(values)}{code}", *values)


def counted(parts):
    return pack("i", [len(parts), *map(len, parts)])


def pack_slots(record):
    packed = b""
    for group, code in GROUPS.items():
        parts = [s.encode() if isinstance(s, str) else s for s in record[f"{group}_feature"].values()]
        packed += counted(parts) + b"".join(pack(code, part) for part in parts)
    return packed


def pack_block(record):
    groups = list(record["neighbor"].values())
    node = struct.pack("<Qif", record["node_id"], record["node_type"], record["node_weight"])
    node += counted(groups) + pack("f", [sum(group.values()) for group in groups])
    node += pack("Q", [int(dst) for group in groups for dst in group])
    node += pack("f", [weight for group in groups for weight in group.values()]) + pack_slots(record)
    edges = [
        struct.pack("<QQif", e["src_id"], e["dst_id"], e["edge_type"], e["weight"]) + pack_slots(e)
        for e in record["edge"]
    ]
    body = pack("i", [len(node)]) + node + counted(edges) + b"".join(edges)
    return pack("i", [len(body)]) + body


def dat(records):
    return b"".join(map(pack_block, records))


def features(*triples):
    return [{"name": name, "type": kind, "value": value} for name, kind, value in triples]


def node(node_id, *triples, node_type="n", weight=1):
    """A node of Euler 2. A feature is its name, type and value."""
    return {"id": node_id, "type": node_type, "weight": weight, "features": features(*triples)}


def edge(src, dst, *triples, edge_type="e", weight=1):
    return {"src": src, "dst": dst, "type": edge_type, "weight": weight, "features": features(*triples)}
