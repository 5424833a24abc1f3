#include "trainer/tables/config.h"

#include "common/cli/options.h"
#include "trainer/variables/rows.h"

#define MEMBER(name) offsetof(pt_table_config, name)
#define LARGEST 1e30 /* so that a float holds it, and a row's start */
#define LARGEST_BETA 0.99999999

struct pontis_table_settings {
    pt_options options;
    pt_table_config config;
};

/* Each comes after those that decide whether it is used. */
static const pt_option setting_table[PT_TABLE_SETTINGS + 1] = {
    {"width", PT_OPTION_COUNT, MEMBER(width), .least = 1, .most = PT_MAX_ROW_WIDTH},
    {"keys", PT_OPTION_CHOICE, MEMBER(keys), .hint = "integers|ids"},
    {"optimizer", PT_OPTION_CHOICE, MEMBER(optimizer), .hint = "none|sgd|adagrad|adam"},
    {"learning_rate", PT_OPTION_REAL, MEMBER(learning_rate), .most = LARGEST},
    {"beta1", PT_OPTION_REAL, MEMBER(beta1), .most = LARGEST_BETA},
    {"beta2", PT_OPTION_REAL, MEMBER(beta2), .most = LARGEST_BETA},
    {"eps", PT_OPTION_REAL, MEMBER(eps), .least = 1 / LARGEST, .most = LARGEST},
    {"initial_accumulator", PT_OPTION_REAL, MEMBER(initial_accumulator), .most = LARGEST},
    {"init", PT_OPTION_CHOICE, MEMBER(init), .hint = "normal|uniform|zero"},
    {"init_scale", PT_OPTION_REAL, MEMBER(init_scale), .most = LARGEST},
    {"seed", PT_OPTION_COUNT, .offset = MEMBER(seed)},
    {0},
};

/* PyTorch's. */
static const pt_table_config defaults[] = {
    [PT_TABLE_NO_OPTIMIZER] = {0},
    [PT_TABLE_SGD] = {.learning_rate = 1e-3, .init_scale = 1},
    [PT_TABLE_ADAGRAD] = {.learning_rate = 1e-2, .eps = 1e-10, .init_scale = 1},
    [PT_TABLE_ADAM] = {.learning_rate = 1e-3, .beta1 = 0.9, .beta2 = 0.999, .eps = 1e-8, .init_scale = 1},
};

/* What the table lacks to have a use for the setting, or NULL. */
static const char *need_of(const pt_table_config *config, const pt_option *setting) {
    switch (setting->offset) {
    case MEMBER(learning_rate):
    case MEMBER(init):
        return config->optimizer ? NULL : "an optimizer";
    case MEMBER(beta1):
    case MEMBER(beta2):
        return config->optimizer == PT_TABLE_ADAM ? NULL : "the optimizer adam";
    case MEMBER(eps):
        return config->optimizer >= PT_TABLE_ADAGRAD ? NULL : "the optimizer adagrad or adam";
    case MEMBER(initial_accumulator):
        return config->optimizer == PT_TABLE_ADAGRAD ? NULL : "the optimizer adagrad";
    case MEMBER(init_scale):
    case MEMBER(seed):
        return !config->optimizer              ? "an optimizer"
               : config->init == PT_START_ZERO ? "the init normal or uniform"
                                               : NULL;
    default:
        return NULL;
    }
}

static void init_settings(pontis_table_settings *settings) {
    *settings = (pontis_table_settings){.options = {.table = setting_table, .values = &settings->config}};
}

pontis_error *pontis_table_settings_new(pontis_table_settings **out) {
    *out = malloc(sizeof **out);
    if (!*out) return pt_out_of_memory();
    init_settings(*out);
    return NULL;
}

pontis_error *pontis_table_settings_set(pontis_table_settings *settings, const char *name,
                                        const char *value) {
    if (!settings || !name || !value)
        return PT_ERROR(PT_EINVAL, "pontis_table_settings_set() was given NULL");
    return pt_options_set(&settings->options, name, value);
}

void pontis_table_settings_free(pontis_table_settings *settings) {
    free(settings);
}

pontis_error *pt_table_config_of(const pontis_table_settings *settings, pt_table_config *out) {
    if (!settings || !settings->config.width) return PT_ERROR(PT_EINVAL, "a table needs the setting width");
    *out = settings->config;
    for (const pt_option *setting = setting_table; setting->name; setting++) {
        const char *need = need_of(out, setting);
        const bool is_given = pt_options_given(&settings->options, setting->name);
        if (is_given && need) return PT_ERROR(PT_EINVAL, "%s needs %s", setting->name, need);
        if (!is_given && !need && setting->kind == PT_OPTION_REAL)
            memcpy((char *)out + setting->offset, (const char *)&defaults[out->optimizer] + setting->offset,
                   sizeof(double));
    }
    return NULL;
}

size_t pt_table_setting_number(const char *name) {
    const pt_option *setting = pt_options_find(&(pt_options){.table = setting_table}, name);
    return setting ? (size_t)(setting - setting_table) : PT_TABLE_SETTINGS;
}

pt_short_text pt_table_setting_text(const pt_table_config *config, size_t number) {
    const pt_option *setting = &setting_table[number];
    const void *member = (const char *)config + setting->offset;
    pt_short_text out = {0};
    if (need_of(config, setting)) return out;
    if (setting->kind == PT_OPTION_REAL) return pt_double_text(*(const double *)member);
    if (setting->kind == PT_OPTION_COUNT) {
        snprintf(out.text, sizeof out.text, "%" PRIu64, *(const uint64_t *)member);
        return out;
    }
    const char *choice = setting->hint;
    for (uint32_t left = *(const uint32_t *)member; left && choice; left--)
        choice = strchr(choice, '|') ? strchr(choice, '|') + 1 : NULL;
    if (!choice) choice = "?";
    memcpy(out.text, choice, strcspn(choice, "|"));
    return out;
}

/* They are set again by name, and so meet the same ranges. */
pontis_error *pt_table_config_read(const void *bytes, size_t size, pt_table_config *out) {
    if (size != sizeof *out) return PT_ERROR(PT_EINVAL, "a table's settings take %zu bytes", sizeof *out);
    pt_table_config given;
    memcpy(&given, bytes, size);
    pontis_table_settings settings;
    init_settings(&settings);
    pontis_error *err = NULL;
    for (size_t s = 0; !err && s < PT_TABLE_SETTINGS; s++)
        if (!need_of(&given, &setting_table[s]))
            err = pt_options_set(&settings.options, setting_table[s].name,
                                 pt_table_setting_text(&given, s).text);
    return err ? err : pt_table_config_of(&settings, out);
}

pontis_error *pt_table_config_compare(const char *name, const pt_table_config *has,
                                      const pt_table_config *wanted) {
    for (size_t s = 0; s < PT_TABLE_SETTINGS; s++) {
        const pt_short_text own = pt_table_setting_text(has, s), other = pt_table_setting_text(wanted, s);
        if (strcmp(own.text, other.text) != 0)
            return PT_ERROR(PT_EMISMATCH, "the table \"%s\" exists with %s %s, not %s", name,
                            setting_table[s].name, own.text, other.text);
    }
    return NULL;
}

size_t pt_table_row_floats(const pt_table_config *config) {
    return config->width *
           (1 + (config->optimizer >= PT_TABLE_ADAGRAD) + (config->optimizer == PT_TABLE_ADAM));
}

pontis_error *pt_table_check_name(const char *name) {
    if (!name || !*name || strlen(name) > PT_MAX_TABLE_NAME)
        return PT_ERROR(PT_EINVAL, "a table's name has 1 to %d bytes", PT_MAX_TABLE_NAME);
    if (pt_utf8_prefix(name, strlen(name)) == strlen(name)) return NULL;
    return PT_ERROR(PT_EINVAL, "the name %s is not UTF-8", pt_show(pt_string_view_of(name)).text);
}

pontis_error *pt_table_check_step(const char *name, const pt_table_config *config, double learning_rate,
                                  uint64_t step) {
    if (!config->optimizer)
        return PT_ERROR(PT_EINVAL,
                        "the table \"%s\" has no optimizer, so it takes assignments and no gradients", name);
    if (!(learning_rate >= 0 && learning_rate <= LARGEST))
        return PT_ERROR(PT_EINVAL, "learning_rate must be from 0 to %g, not %g", LARGEST, learning_rate);
    return step > INT64_MAX ? PT_ERROR(PT_EINVAL, "a step must be below 2^63") : NULL;
}
