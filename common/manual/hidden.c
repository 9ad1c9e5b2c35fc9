#include "common/manual/hidden.h"

#include <errno.h>

#include "common/base/file.h"
#include "common/base/text.h"

bool fs_is_hidden_command(int argc, char **argv)
{
	return argc > 2 && (fs_equal(argv[1], FS_COMPLETE_WORD) || fs_equal(argv[1], "__manual"));
}

/* Its folder must be there. */
static struct fs_error *write_file(const char *path, const struct fs_buffer *text)
{
	FS_NEED(path && !text->failed);
	FS_AUTO(fd) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
	return fd < 0 ? fs_error_os(errno, "create %s", path) : fs_write_all(fd, text->data, text->size);
}

static struct fs_error *write_page(struct fs_arena *arena, const char *share, const struct fs_manual *manual)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	fs_manual_put_roff(manual, &text);
	return write_file(fs_arena_printf(arena, "%s/man/man%u/%s%s%s.%u", share, manual->section,
					  manual->program, manual->command ? "-" : "", manual->command ?: "",
					  manual->section),
			  &text);
}

static struct fs_error *write_all(const char *share, const struct fs_manual *manual)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_TRY(write_page(&arena, share, manual));
	for (size_t i = 0; i < manual->command_count; i++)
		FS_TRY(write_page(&arena, share, &manual->commands[i]));
	FS_AUTO(buffer) struct fs_buffer config = { 0 };
	fs_manual_put_config(manual, &config);
	FS_TRY(write_file(fs_arena_printf(&arena, "%s/doc/%s/examples/%s.conf", share, manual->program,
					  manual->program),
			  &config));
	static const char *const places[] = {
		[FS_SHELL_BASH] = "bash-completion/completions/", [FS_SHELL_ZSH] = "zsh/site-functions/_"
	};
	for (enum fs_shell shell = 0; shell < FS_COUNT(places); shell++) {
		FS_AUTO(buffer) struct fs_buffer text = { 0 };
		fs_completion_put_script(manual->program, shell, &text);
		FS_TRY(write_file(fs_arena_printf(&arena, "%s/%s%s", share, places[shell], manual->program),
				  &text));
	}
	return NULL;
}

struct fs_error *fs_run_hidden_command(const struct fs_manual *manual, int argc, char **argv,
				       void (*offer_values)(struct fs_completion *))
{
	if (!fs_equal(argv[1], FS_COMPLETE_WORD))
		return write_all(argv[2], manual);
	struct fs_completion completion = { .offer_values = offer_values,
					    .words = argv + 2,
					    .word_count = (size_t)argc - 2 };
	fs_complete(manual, &completion);
	FS_AUTO(buffer) struct fs_buffer offers = completion.out;
	FS_TRY(fs_buffer_check(&offers));
	return fs_write_output(offers.data, offers.size);
}
