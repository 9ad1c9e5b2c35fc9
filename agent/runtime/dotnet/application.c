/* The application is an assembly. The program that hosts it is the same for all. */
#include <limits.h>

#include "agent/runtime/dotnet/internal.h"
#include "common/base/text.h"

enum {
	RELEASE_BYTES = 6
};

/* Of `dotnet [exec] [OPTION]... FILE.dll`, or else that which has the host's own name. */
static void name_entry(const struct fs_space *space, const char *program, char name[static NAME_MAX + 1])
{
	const char *words = (const char *)space->command_line.data;
	size_t size = fs_equal(program, "dotnet") ? space->command_line.size : 0;
	snprintf(name, NAME_MAX + 1, "%s.dll", program);
	bool is_value = true; /* the program's name is skipped like one; each of the host's options has one */
	for (size_t at = 0; at < size && memchr(words + at, '\0', size - at); at += strlen(words + at) + 1) {
		const char *word = words + at;
		if (is_value || *word == '-' || fs_equal(word, "exec")) {
			is_value =
				!is_value && fs_starts_with(word, "--") && !fs_equal(word, "--diagnostics");
			continue;
		}
		/* All that follows is the application's own, and must not leave the host. */
		if (fs_ends_with(word, ".dll"))
			snprintf(name, NAME_MAX + 1, "%s", fs_path_name(word));
		return;
	}
}

struct loaded *fs_dotnet_entry_assembly(struct dotnet *process, const char *program, int64_t since)
{
	char name[NAME_MAX + 1];
	name_entry(process->space, program, name);
	return fs_dotnet_assembly_named(process, name, since);
}

void fs_dotnet_describe(void *state, const struct fs_target *target, struct fs_application *application)
{
	struct dotnet *process = state;
	char name[NAME_MAX + 1];
	name_entry(process->space, target->program, name);
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	const char *clean = fs_text_clean(&arena, name, sizeof application->name - 1);
	if (clean && fs_ends_with(clean, ".dll"))
		snprintf(application->name, sizeof application->name, "%.*s",
			 (int)(strlen(clean) - strlen(".dll")), clean);

	const struct loaded *entry =
		process->runtime && !*process->release
			? fs_dotnet_entry_assembly(process, target->program, fs_clock_boot() - FS_SECOND / 10)
			: NULL;
	if (entry)
		fs_text_hex(process->release, fs_assembly_version_id(entry->image->assembly), RELEASE_BYTES);
	snprintf(application->release, sizeof application->release, "%s", process->release);
	application->is_hosted = true;
}
