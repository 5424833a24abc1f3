/* Neither the command nor what it prints is quoted in an error, since both may hold secrets. */
#include "common/io/object_store/credential_process.h"

#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/stop.h"
#include "common/json/json.h"

#define SECONDS_TO_ANSWER 60.0
#define SECONDS_WHEN_STOPPED 3.0
#define SECONDS_TO_SPARE 600.0 /* before keys expire */
#define POLL_MS 10
#define MAX_OUTPUT (1 << 20)

typedef struct {
    pt_arena memory;
    const char *command;
    pt_aws_keys keys;
    double expires_at; /* in seconds since 1970 */
} issued_keys;

static struct {
    pthread_mutex_t lock;
    issued_keys last;
    double renew_at;
} cache = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Its standard error is ours, so that the user sees its own account of a failure. */
static pontis_error *spawn(const char *command, int output, pid_t *child) {
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_init(&files);
    char *const words[] = {"sh", "-c", (char *)command, NULL};
    int failure = posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
    /* Ours may be a table that is being imported. */
    if (!failure) failure = posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (!failure) failure = posix_spawn(child, "/bin/sh", &files, &attributes, words, environ);
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    return failure ? PT_OS_ERROR(failure, "start it") : NULL;
}

/* Reads until the child has ended, or ends it. */
static pontis_error *collect(pid_t child, int input, pt_buffer *output) {
    const double started = pt_now();
    pontis_error *err = NULL;
    for (bool is_open = true; !err;) {
        char piece[4096];
        int status = 0;
        /* A program that ignores SIGCHLD gets no status, and then the output decides. */
        const bool has_ended = waitpid(child, &status, WNOHANG) != 0;
        while (!err &&
               poll(&(struct pollfd){is_open ? input : -1, POLLIN, 0}, 1, has_ended ? 0 : POLL_MS) > 0) {
            const ssize_t bytes = read(input, piece, sizeof piece);
            is_open = bytes > 0;
            if (is_open) err = pt_buffer_append(output, piece, (size_t)bytes);
            if (!err && output->size > MAX_OUTPUT) err = PT_ERROR(PT_EIO, "it prints too much");
        }
        if (has_ended)
            return err || !status
                       ? err
                       : PT_ERROR(PT_EIO, "it ended with status %d",
                                  WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
        if (!err && pt_now() - started > (pt_stop_signal() ? SECONDS_WHEN_STOPPED : SECONDS_TO_ANSWER))
            err = PT_ERROR(PT_EIO, "it did not end within %.0f s", pt_now() - started);
    }
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    return err;
}

/* Such as 2030-01-02T03:04:05.678+01:00. Without a zone it is UTC. */
static bool parse_time(const char *text, double *out) {
    struct tm time = {0}, zone = {0};
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &time);
    if (rest && *rest == '.') rest += 1 + strspn(rest + 1, "0123456789");
    if (rest && *rest) rest = strptime(rest, "%z", &zone);
    *out = (double)(timegm(&time) - zone.tm_gmtoff);
    return rest && !*rest;
}

static const char *copy(pt_arena *memory, const char *text) {
    return text ? pt_arena_strdup(memory, text) : NULL;
}

static pontis_error *copy_keys(pt_aws_keys keys, pt_arena *memory, pt_aws_keys *out) {
    *out = (pt_aws_keys){
        .id = copy(memory, keys.id), .secret = copy(memory, keys.secret), .token = copy(memory, keys.token)};
    return out->id && out->secret && !out->token == !keys.token ? NULL : pt_out_of_memory();
}

static const char *text_of(yajl_val object, const char *key) {
    yajl_val value = pt_json_find(object, key);
    return YAJL_IS_STRING(value) && *value->u.string ? value->u.string : NULL;
}

static pontis_error *parse_output(const pt_buffer *output, issued_keys *out) {
    yajl_val tree = NULL;
    pontis_error *unreadable = pt_json_parse(output->data, output->size, &tree), *err = NULL;
    const uint64_t version = pt_json_get_u64(tree, "Version", UINT64_MAX, &unreadable);
    const pt_aws_keys keys = {.id = text_of(tree, "AccessKeyId"),
                              .secret = text_of(tree, "SecretAccessKey"),
                              .token = text_of(tree, "SessionToken")};
    const char *expiration = text_of(tree, "Expiration");
    if (version != 1 || !keys.id || !keys.secret)
        err = PT_ERROR(PT_EIO, "it must print JSON with \"Version\": 1, AccessKeyId and SecretAccessKey");
    else if (expiration && !parse_time(expiration, &out->expires_at))
        err = PT_ERROR(PT_EIO, "its Expiration is not a time such as 2030-01-02T03:04:05Z");
    else
        err = copy_keys(keys, &out->memory, &out->keys);
    pt_error_free(unreadable);
    yajl_tree_free(tree);
    return err;
}

static pontis_error *run_command(const char *command, issued_keys *out) {
    *out = (issued_keys){.expires_at = INFINITY};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC)) return PT_OS_ERROR(errno, "make a pipe");
    pid_t child = 0;
    pt_buffer output = {0};
    out->command = copy(&out->memory, command);
    pontis_error *err = out->command ? spawn(command, ends[1], &child) : pt_out_of_memory();
    close(ends[1]);
    if (!err) err = collect(child, ends[0], &output);
    close(ends[0]);
    if (!err) err = pt_buffer_printf(&output, "%s", "");
    if (!err) err = parse_output(&output, out);
    pt_buffer_free(&output);
    return err;
}

/* Keys that are still good outlast a failure to renew them, and a command that has worked may work again. */
static pontis_error *renew(const char *command, bool has_worked) {
    issued_keys fresh;
    pontis_error *err = run_command(command, &fresh);
    pt_arena_free(err ? &fresh.memory : &cache.last.memory);
    if (!err) cache.last = fresh;
    const double now = pt_seconds_on(CLOCK_REALTIME), left = cache.last.expires_at - now;
    cache.renew_at = now + PT_MAX(left - SECONDS_TO_SPARE, left / 2);
    if (!err || !has_worked) return err;
    if (left <= 0) return pt_error_first(PT_ERROR(PT_EUNAVAILABLE, "%s", err->message), err);
    pt_error_free(err);
    return NULL;
}

pontis_error *pt_credential_process_keys(const char *command, pt_arena *memory, pt_aws_keys *out) {
    pthread_mutex_lock(&cache.lock);
    const bool has_worked = cache.last.command && !strcmp(cache.last.command, command);
    pontis_error *err =
        has_worked && pt_seconds_on(CLOCK_REALTIME) < cache.renew_at ? NULL : renew(command, has_worked);
    if (!err) err = copy_keys(cache.last.keys, memory, out);
    pthread_mutex_unlock(&cache.lock);
    return pt_error_prefix(err, "the AWS profile's credential_process");
}
