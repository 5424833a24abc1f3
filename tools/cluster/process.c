#include "tools/cluster/process.h"

#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define LOG_TAIL_BYTES 16384
#define QUOTED_LINES 12

void pt_arguments_add(pt_arguments *command, const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    char *word_and_end[] = {length < 0 ? NULL : pt_arena_strdup(&command->texts, text), NULL};
    if (length >= 0) free(text);
    pontis_error *err = pt_buffer_append(&command->words, word_and_end, sizeof word_and_end);
    if (!err) command->words.size -= sizeof(char *); /* the next word replaces the NULL */
    command->failed |= err || !word_and_end[0];
    pt_error_free(err);
}

/* Runs in the child, and returns only if that fails. */
static void exec_child(const pt_process *process, pid_t parent, int log) {
    /* In a session of its own it gets no Ctrl-C, so that the parent decides the order of stopping. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent || setsid() < 0) return;
    if (process->folder && chdir(process->folder)) return;
    if (log >= 0 && dup2(log, STDERR_FILENO) < 0) return;
    if (log >= 0 && !process->shown && dup2(log, STDOUT_FILENO) < 0) return;
    char **words = process->command.words.data;
    execvp(words[0], words);
}

/* The child sends errno through a pipe that a successful exec closes. */
static pontis_error *spawn(pt_process *process, int log) {
    int report[2], failure = 0;
    if (pipe2(report, O_CLOEXEC)) return PT_OS_ERROR(errno, "start %s", process->name);
    const pid_t parent = getpid(), child = fork();
    if (!child) {
        exec_child(process, parent, log);
        failure = errno;
        _exit(write(report[1], &failure, sizeof failure) < 0 ? 126 : 127);
    }
    if (child < 0) failure = errno;
    close(report[1]);
    process->pid = PT_MAX(child, 0);
    if (read(report[0], &failure, sizeof failure) > 0) pt_process_kill(process);
    close(report[0]);
    return failure ? PT_OS_ERROR(failure, "run %s", *(char **)process->command.words.data) : NULL;
}

pontis_error *pt_process_start(pt_process *process) {
    if (process->command.failed) return pt_out_of_memory();
    if (!*process->log_path.text) return spawn(process, -1);
    const int log = open(process->log_path.text, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (log < 0) return PT_OS_ERROR(errno, "open %s", process->log_path.text);
    const off_t end = lseek(log, 0, SEEK_END);
    process->relayed = process->log_start = (uint64_t)PT_MAX(end, 0);
    pontis_error *err = spawn(process, log);
    close(log);
    return err;
}

bool pt_process_reap(pt_process *process) {
    if (!process->pid || !waitpid(process->pid, &process->wait_status, WNOHANG)) return false;
    process->pid = 0;
    pt_process_relay(process);
    return true;
}

void pt_process_signal(const pt_process *process, int signal_number) {
    if (process->pid) kill(process->pid, signal_number);
}

void pt_process_kill(pt_process *process) {
    pt_process_signal(process, SIGKILL);
    if (process->pid) waitpid(process->pid, &process->wait_status, 0);
    process->pid = 0;
}

pontis_error *pt_process_read_log(const pt_process *process, pt_buffer *out) {
    pt_input *input = NULL;
    pontis_error *err = pt_input_open(process->log_path.text, &input);
    if (err) return err;
    const uint64_t end = pt_input_size(input);
    const size_t bytes = PT_MIN(end - PT_MIN(process->log_start, end), LOG_TAIL_BYTES);
    err = pt_buffer_resize(out, bytes + 1, 1);
    if (!err) err = pt_input_read(input, end - bytes, out->data, bytes);
    if (!err) ((char *)out->data)[--out->size] = '\0';
    pt_input_close(input);
    return err;
}

static const char *last_lines(char *text, size_t length) {
    while (length && text[length - 1] == '\n') text[--length] = '\0';
    for (size_t lines = 0; length; length--)
        if (text[length - 1] == '\n' && ++lines == QUOTED_LINES) break;
    return text + length;
}

void pt_process_relay(pt_process *process) {
    const int log = process->shown ? open(process->log_path.text, O_RDONLY | O_CLOEXEC) : -1;
    if (log < 0) return;
    char text[4096];
    for (ssize_t got = 0; (got = pread(log, text, sizeof text, (off_t)process->relayed)) > 0;) {
        fwrite(text, 1, (size_t)got, stderr);
        process->relayed += (uint64_t)got;
    }
    close(log);
}

pt_exit_text pt_process_exit_text(const pt_process *process) {
    const int status = process->wait_status;
    pt_exit_text ending;
    if (WIFSIGNALED(status))
        snprintf(ending.text, sizeof ending.text, "%s was ended by signal %d (%s)", process->name,
                 WTERMSIG(status), strsignal(WTERMSIG(status)));
    else
        snprintf(ending.text, sizeof ending.text, "%s ended with status %d", process->name,
                 WEXITSTATUS(status));
    return ending;
}

pontis_error *pt_process_failure(const pt_process *process) {
    const int status = process->wait_status;
    pt_buffer log = {0};
    pontis_error *unread =
        *process->log_path.text && !process->shown ? pt_process_read_log(process, &log) : NULL;
    const char *words = unread ? unread->message : log.size ? last_lines(log.data, log.size) : "";
    const pt_code code = WIFEXITED(status) && WEXITSTATUS(status) == 2 ? PT_EINVAL : PT_EUNAVAILABLE;
    pontis_error *err = PT_ERROR(code, "%s%s%s", pt_process_exit_text(process).text,
                                 *words ? ". Its log ends:\n" : "", words);
    pt_error_free(unread);
    pt_buffer_free(&log);
    return err;
}

void pt_process_free(pt_process *process) {
    pt_process_kill(process);
    pt_buffer_free(&process->command.words);
    pt_arena_free(&process->command.texts);
}
