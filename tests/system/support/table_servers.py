"""Parameter servers without a job, for tables."""


def start_table_servers(start, zk_args, *options, count=2):
    """Gives the settings of a store on them, and the processes. `start` is the fixture."""
    servers = [
        start("graph_ps", *zk_args, "--task_index", i, "--ps_num", count, *options) for i in range(count)
    ]
    return {"zk_addr": zk_args[1], "zk_path": zk_args[3]}, servers
