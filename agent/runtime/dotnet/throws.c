/*
 * For `catch`. The runtime counts each throw in a global variable, on the throwing thread and before anything
 * is unwound. So the hook is a write to that, and needs no diagnostics session.
 */
#include "agent/runtime/dotnet/internal.h"

static struct fs_throw_hook find_hook(const void *state, const struct fs_target *target FS_UNUSED)
{
	const struct dotnet *process = state;
	bool is_known = process->layout && process->file.throw_counter;
	return (struct fs_throw_hook){ .address = is_known ? process->file.throw_counter + process->bias : 0,
				       .is_variable = true };
}

static uint64_t thrown_type(void *state, const struct fs_throwing *throwing)
{
	struct dotnet *process = state;
	return process && throwing->held_inner_tid
		       ? fs_object_type(&process->space->memory,
					fs_dotnet_current_exception(process, throwing->held_inner_tid))
		       : 0;
}

static void name_type(void *state, const struct fs_target *target FS_UNUSED,
		      const struct fs_memory *live FS_UNUSED, uint64_t type, struct fs_buffer *out)
{
	fs_dotnet_trim(state);
	if (!fs_dotnet_put_type(state, type, out))
		fs_buffer_truncate(out, 0);
}

const struct fs_throw_ops fs_dotnet_throws = { .find_hook = find_hook,
					       .thrown_type = thrown_type,
					       .name_type = name_type };
