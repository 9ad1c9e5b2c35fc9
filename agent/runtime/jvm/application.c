/* The application is a main class, a jar or a source file. The launcher is the same for all. */
#include <ctype.h>
#include <limits.h>

#include "agent/runtime/jvm/internal.h"
#include "common/base/text.h"

/* NULL if the command line is cut short of it, or may have it in a file of arguments. */
static const char *find_in_command_line(struct fs_region line)
{
	static const char *const with_values[] = {
		"-cp",	   "-classpath",      "--class-path",	"-p",	    "--*-path",
		"--add-*", "--limit-modules", "--patch-module", "--source", "--enable-native-access",
		NULL
	};
	const char *words = (const char *)line.data;
	bool is_value = true; /* the first word is the program */
	for (size_t at = 0; at < line.size && memchr(words + at, '\0', line.size - at);
	     at += strlen(words + at) + 1) {
		const char *word = words + at;
		if (fs_starts_with(word, "--module="))
			return word + strlen("--module=");
		if (!is_value && *word != '-')
			return *word == '@' ? NULL : word;
		is_value = !is_value && !strchr(word, '=') && fs_matches_any(with_values, word);
	}
	return NULL;
}

/* The VM keeps the main class and its arguments, with spaces between them. */
static const char *find_in_vm(struct jvm *vm, char command[static PATH_MAX])
{
	if (!fs_jvm_has_layout(vm))
		return NULL;
	fs_memory_text(&vm->space->memory, fs_jvm_get(vm, 0, VM_COMMAND), command, PATH_MAX);
	char *rest = command, *first = strsep(&rest, " ");
	return rest && strstr(first, "javac.launcher.") ? strsep(&rest, " ") : first;
}

/* "shop-1.4.2" is a release of "shop". */
static char *split_version(char *name)
{
	for (char *dash = strchr(name, '-'); dash; dash = strchr(dash + 1, '-')) {
		if (dash > name && isdigit((unsigned char)dash[1])) {
			*dash = '\0';
			return dash + 1;
		}
	}
	return "";
}

void fs_jvm_describe(void *state, const struct fs_target *target, struct fs_application *application)
{
	struct jvm *vm = state;
	if (!fs_equal(target->program, "java"))
		return;
	application->is_hosted = true;
	char command[PATH_MAX];
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	const char *entry = find_in_command_line(vm->space->command_line) ?: find_in_vm(vm, command);
	char *name = entry ? fs_text_clean(&arena, fs_path_name(entry), sizeof application->name - 1) : NULL;
	if (!name || application->name[0])
		return;
	bool is_archive = fs_ends_with(name, ".jar") || fs_ends_with(name, ".war");
	if (is_archive || fs_ends_with(name, ".java"))
		*strrchr(name, '.') = '\0';
	if (is_archive)
		snprintf(application->release, sizeof application->release, "%s", split_version(name));
	snprintf(application->name, sizeof application->name, "%s", name);
}
