#include "tools/cluster/roles.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

pontis_error *pt_cluster_find_programs(pt_cluster *cluster) {
    if (!realpath("/proc/self/exe", cluster->program_folder))
        return PT_OS_ERROR(errno, "read /proc/self/exe");
    *strrchr(cluster->program_folder, '/') = '\0';
    return NULL;
}

void pt_cluster_begin_command(const pt_cluster *cluster, const char *program, pt_arguments *command) {
    pt_command_add(command, "%s/%s", cluster->program_folder, program);
    pt_command_add(command, "--zk_addr=%s", cluster->zk_addr);
    pt_command_add(command, "--zk_path=" PT_CLUSTER_ZK_PATH);
}

/* A server prints the line "serving HOST:PORT" once it has loaded and registered. */
static pontis_error *probe_server(pt_member *member) {
    static const char opening[] = "serving ";
    pt_buffer log = {0};
    pontis_error *err = pt_process_read_log(&member->process, &log);
    for (char *rest = err ? NULL : log.data; rest && !member->ready;) {
        const char *line = strsep(&rest, "\n");
        member->ready = rest && !strncmp(line, opening, strlen(opening));
        if (member->ready) snprintf(member->address, sizeof member->address, "%s", line + strlen(opening));
    }
    pt_buffer_free(&log);
    return err;
}

static pontis_error *start_server(pt_cluster *cluster, size_t shard, size_t replica) {
    pt_member *member = NULL;
    char name[64];
    snprintf(name, sizeof name, "shard-%zu-replica-%zu", shard, replica);
    pontis_error *err = pt_supervisor_add(&cluster->supervisor, PT_STAGE_SERVERS, name, &member);
    if (err) return err;
    member->group = shard;
    member->replica = replica;
    member->probe = probe_server;
    pt_arguments *command = &member->process.command;
    pt_cluster_begin_command(cluster, "graph_server", command);
    pt_command_add(command, "--data_dir=%s", cluster->data_dir);
    pt_command_add(command, "--shard_idx=%zu", shard);
    pt_command_add(command, "--shard_num=%zu", cluster->shards);
    if (cluster->threads) pt_command_add(command, "--threads=%zu", cluster->threads);
    if (cluster->mmap) pt_command_add(command, "--mmap");
    return pt_supervisor_start(&cluster->supervisor, member);
}

pontis_error *pt_cluster_start_servers(pt_cluster *cluster) {
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < cluster->shards * cluster->replicas; i++)
        err = start_server(cluster, i / cluster->replicas, i % cluster->replicas);
    return err;
}

pontis_error *pt_cluster_add_trainer(pt_cluster *cluster, pt_stage stage, const char *name,
                                     pt_text_list options, pt_member **out) {
    pontis_error *err = pt_supervisor_add(&cluster->supervisor, stage, name, out);
    if (err) return err;
    pt_arguments *command = &(*out)->process.command;
    pt_cluster_begin_command(cluster, "graph_trainer", command);
    for (size_t i = 0; i < options.count; i++) pt_command_add(command, "%s", options.items[i]);
    return NULL;
}

pontis_error *pt_cluster_start_trainer(pt_cluster *cluster, pt_text_list options, pt_member **out) {
    pontis_error *err = pt_cluster_add_trainer(cluster, PT_STAGE_CHIEF, "graph_trainer", options, out);
    return err ? err : pt_supervisor_start(&cluster->supervisor, *out);
}
