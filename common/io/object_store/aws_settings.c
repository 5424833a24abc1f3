/* Sources of keys count in botocore's order. One that we cannot follow is refused, since going on to the next
 * would sign requests as somebody else. */
#include "common/io/object_store/aws_settings.h"

#include "common/base/environment.h"
#include "common/base/text.h"
#include "common/io/file.h"

#define MAX_FILE (1 << 20)
#define USE_A_PROCESS "use a profile with \"credential_process = aws configure export-credentials%s%s\""

/* What we read of one section. Those of S3 are indented under "s3 =". */
typedef struct {
    bool exists;
    pt_aws_keys keys;
    const char *process, *region, *endpoint, *ca_file, *services, *s3_endpoint, *s3_addressing;
    const char *unsupported; /* the name of a setting that gets keys from elsewhere */
} section;

static void take_setting(const char *parent, const char *name, const char *value, section *out) {
    static const char *const unsupported[] = {"role_arn", "web_identity_token_file", "sso_account_id",
                                              "sso_role_name", "login_session"};
    const struct {
        const char *parent, *name, **value;
    } known[] = {{"", "aws_access_key_id", &out->keys.id},
                 {"", "aws_secret_access_key", &out->keys.secret},
                 {"", "aws_session_token", &out->keys.token},
                 {"", "credential_process", &out->process},
                 {"", "region", &out->region},
                 {"", "endpoint_url", &out->endpoint},
                 {"", "ca_bundle", &out->ca_file},
                 {"", "services", &out->services},
                 {"s3", "endpoint_url", &out->s3_endpoint},
                 {"s3", "addressing_style", &out->s3_addressing}};
    for (size_t i = 0; i < PT_COUNT(known); i++)
        if (!strcasecmp(parent, known[i].parent) && !strcasecmp(name, known[i].name)) *known[i].value = value;
    for (size_t i = 0; !out->unsupported && i < PT_COUNT(unsupported); i++)
        if (!strcasecmp(name, unsupported[i])) out->unsupported = unsupported[i];
}

/* `title` is such as `profile work`, `profile "my work"` or `work`. */
static bool is_titled(char *title, const char *kind, const char *name) {
    const size_t length = strlen(kind);
    if (!strncmp(title, kind, length) && title[length] == ' ') title = pt_trim(title + length);
    if (*title == '"' || *title == '\'') title++, title[strcspn(title, "\"'")] = '\0';
    return !strcmp(title, name);
}

static void parse_section(char *text, const char *kind, const char *name, section *out) {
    const char *parent = "";
    size_t parent_indent = 0;
    for (bool is_inside = false; text;) {
        char *line = strsep(&text, "\n");
        const size_t indent = strspn(line, " \t");
        line = pt_trim(line);
        if (!*line || *line == '#' || *line == ';') continue;
        if (*line == '[' || indent <= parent_indent) parent = "";
        if (*line == '[') {
            line[strcspn(line, "]")] = '\0';
            is_inside = is_titled(pt_trim(line + 1), kind, name);
            out->exists |= is_inside;
        } else if (is_inside) {
            const char *key = pt_trim(strsep(&line, "=:")), *value = line ? pt_trim(line) : "";
            if (*value) take_setting(parent, key, value, out);
            if (!*value && !*parent) parent = key, parent_indent = indent;
        }
    }
}

/* Sets what one section of an INI file has. The file may be absent. */
static pontis_error *read_section(pt_arena *memory, bool of_config, const char *kind, const char *name,
                                  section *out) {
    const char *path = pt_environment(of_config ? "AWS_CONFIG_FILE" : "AWS_SHARED_CREDENTIALS_FILE");
    const char *home = pt_environment("HOME");
    if (!path) path = of_config ? "~/.aws/config" : "~/.aws/credentials";
    const bool is_in_home = !strncmp(path, "~/", 2);
    if (is_in_home && !home) return NULL;
    const pt_path whole = is_in_home ? pt_path_join(home, path + 2) : pt_path_of(path);
    if (pt_is_url(whole.text)) return NULL;
    pt_buffer file = {0};
    pontis_error *err = pt_file_read(whole.text, MAX_FILE, &file);
    char *text = err ? NULL : pt_arena_text(memory, file.data, file.size);
    pt_buffer_free(&file);
    parse_section(text, kind, name, out);
    return err || text ? pt_error_ignore(err, PT_ENOTFOUND) : pt_out_of_memory();
}

static const char *either(const char *first, const char *second) {
    return first ? first : second;
}

static const char *first_variable(const char *name, const char *other) {
    return either(pt_environment(name), pt_environment(other));
}

/* Keys come whole from one place: a profile's token does not go with the environment's key. `profile` is the
 * credentials file over the config file, whose own keys are `last_resort`. */
static pontis_error *find_keys(pt_arena *memory, const char *name, const section *profile,
                               pt_aws_keys last_resort, pt_aws_keys *out) {
    *out = (pt_aws_keys){.id = pt_environment("AWS_ACCESS_KEY_ID"),
                         .secret = pt_environment("AWS_SECRET_ACCESS_KEY"),
                         .token = pt_environment("AWS_SESSION_TOKEN")};
    if (out->id || out->secret) return NULL;
    if (profile->unsupported)
        return PT_ERROR(
            PT_EIO, "the AWS profile \"%s\" has %s, which only Amazon's tools follow: " USE_A_PROCESS,
            either(name, "default"), profile->unsupported, " --profile ", either(name, "default"));
    *out = profile->keys;
    if (!out->id && profile->process) return pt_credential_process_keys(profile->process, memory, out);
    if (pt_environment("AWS_WEB_IDENTITY_TOKEN_FILE"))
        return PT_ERROR(
            PT_EIO, "AWS_WEB_IDENTITY_TOKEN_FILE is set, which only Amazon's tools follow: " USE_A_PROCESS,
            "", "");
    if (!out->id && !out->secret) *out = last_resort;
    if (out->id || !name) return NULL;
    return profile->exists
               ? PT_ERROR(PT_EIO, "the AWS profile \"%s\" has no access key or credential_process", name)
               : PT_ERROR(PT_EIO, "the AWS profile \"%s\" is in neither the config nor the credentials file",
                          name);
}

static pontis_error *find_endpoint(const section *profile, pt_aws_settings *out) {
    static const char *const styles[] = {"auto", "path", "virtual"};
    const char *style = either(profile->s3_addressing, "auto");
    while (out->addressing < PT_COUNT(styles) && strcmp(style, styles[out->addressing]) != 0)
        out->addressing++;
    if (out->addressing == PT_COUNT(styles))
        return PT_ERROR(
            PT_EIO, "the AWS profile's addressing_style must be auto, path or virtual, not \"%s\"", style);
    out->endpoint = either(first_variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"),
                           either(profile->s3_endpoint, profile->endpoint));
    if (out->endpoint && strncmp(out->endpoint, "http://", strlen("http://")) != 0 &&
        strncmp(out->endpoint, "https://", strlen("https://")) != 0)
        return PT_ERROR(PT_EIO, "AWS_ENDPOINT_URL must begin with http:// or https://");
    return NULL;
}

pontis_error *pt_aws_settings_read(pt_arena *memory, pt_aws_settings *out) {
    const char *name = first_variable("AWS_DEFAULT_PROFILE", "AWS_PROFILE");
    section profile = {0}, services = {0};
    pontis_error *err = read_section(memory, true, "profile", either(name, "default"), &profile);
    const pt_aws_keys config_keys = profile.keys;
    profile.keys = (pt_aws_keys){0};
    if (!err) err = read_section(memory, false, "profile", either(name, "default"), &profile);
    if (!err && profile.services) err = read_section(memory, true, "services", profile.services, &services);
    if (!err && profile.services && !services.exists)
        err = PT_ERROR(PT_EIO, "the AWS config file has no section [services %s]", profile.services);
    profile.s3_endpoint = either(services.s3_endpoint, profile.s3_endpoint);
    *out = (pt_aws_settings){.region = either(first_variable("AWS_REGION", "AWS_DEFAULT_REGION"),
                                              either(profile.region, "us-east-1")),
                             .ca_file = either(pt_environment("AWS_CA_BUNDLE"), profile.ca_file)};
    if (!err) err = find_endpoint(&profile, out);
    if (!err) err = find_keys(memory, name, &profile, config_keys, &out->keys);
    return err || !out->keys.id == !out->keys.secret
               ? err
               : PT_ERROR(PT_EIO, "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY go together");
}
