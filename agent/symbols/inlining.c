#include "agent/symbols/inlining.h"

#include <inttypes.h>
#include <sys/socket.h>

#include "agent/symbols/inliner.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/packet.h"
#include "common/base/scratch.h"
#include "common/elf/dwarf_file.h"

/* Half a second for each MB, which is over ten times what reading it takes. */
#define CPU_TIME_PER_BYTE 500

static void note(struct fs_inlining *inlining, const struct fs_module *module, struct fs_error *cause)
{
	struct fs_error *error =
		fs_error_wrap(cause, "profiles lack the inlined functions and lines of %s", module->name);
	if (!inlining->problem[0])
		fs_error_format(error, inlining->problem);
	fs_log_failure(FS_LOG_INFO, "inlining_skipped", error);
}

static struct fs_error *start(struct fs_inlining *inlining, struct fs_module *module, uint64_t size)
{
	if (size > inlining->dwarf_bytes_max)
		return fs_error_remedy(
			fs_error_new(FS_LIMIT, "its DWARF takes %" PRIu64 " KB", size / FS_KIB),
			"raise --inlining-limit");
	FS_AUTO(fd) int table = -1;
	FS_TRY(fs_scratch_open(inlining->scratch_dir, &table));
	FS_TRY(fs_helper_start(&(struct fs_helper_setup){ FS_INLINER_NAME, .own_session = true },
			       &inlining->helper));
	struct fs_descriptors files = { { table, fs_module_dwarf_file(module)->fd }, FS_INLINER_DWARF + 1 };
	if (module->shared_debug)
		files.fds[files.count++] = module->shared_debug->fd;
	fs_packet_send(inlining->helper.socket, "", 1, &files, MSG_DONTWAIT);
	inlining->table = fs_take_fd(&table);
	inlining->module = fs_module_ref(module);
	return NULL;
}

static void credit(struct fs_inlining *inlining, struct fs_module *module, int64_t cpu_time)
{
	struct fs_module_inlines *inlines = &module->inlines;
	inlines->last_sample = inlining->samples;
	inlines->credit += cpu_time;
	if (inlining->module || inlines->credit < inlines->price || !fs_module_is_readable(module))
		return;
	uint64_t size = fs_dwarf_file_size(fs_module_dwarf_file(module));
	inlines->price = (int64_t)FS_MIN(size, inlining->dwarf_bytes_max) * CPU_TIME_PER_BYTE;
	if (inlines->credit < inlines->price)
		return;
	inlines->price = FS_NEVER;
	struct fs_error *error = size ? start(inlining, module, size) : NULL;
	if (error)
		note(inlining, module, error);
}

static size_t count_inlined(const struct fs_site *site)
{
	return site->inlined_count && fs_site_is_its_files(site) ? site->inlined_count : 0;
}

static struct fs_error *add_inlined_steps(struct fs_walk *walk)
{
	size_t total = walk->steps.count;
	FS_ARRAY_EACH(step, &walk->steps)
		total += count_inlined(step->site);
	if (total == walk->steps.count || total > FS_STACK_FRAMES_MAX)
		return NULL;
	FS_NEED(fs_array_reserve(&walk->steps, total));
	struct fs_step *steps = walk->steps.items;
	for (size_t from = walk->steps.count, to = total; from-- > 0;) {
		struct fs_step step = steps[from];
		const struct fs_site *own = step.site;
		steps[--to] = step;
		for (size_t i = count_inlined(own); i-- > 0;) {
			step.site = &own->inlined[i];
			steps[--to] = step;
		}
	}
	walk->steps.count = total;
	return NULL;
}

struct fs_error *fs_inlining_apply(struct fs_inlining *inlining, struct fs_walk *walk, int64_t cpu_time)
{
	if (!inlining->dwarf_bytes_max || !walk->steps.count)
		return NULL;
	inlining->samples++;
	FS_ARRAY_EACH(step, &walk->steps) {
		struct fs_module *module = step->site->module;
		if (module && module->inlines.price != FS_NEVER &&
		    module->inlines.last_sample != inlining->samples && fs_site_is_its_files(step->site))
			credit(inlining, module, cpu_time);
	}
	return add_inlined_steps(walk);
}

void fs_inlining_credit(struct fs_inlining *inlining, const struct fs_trail *trail, int64_t cpu_time)
{
	for (size_t i = 0; inlining->dwarf_bytes_max && i < trail->module_count; i++)
		if (trail->modules[i]->inlines.price != FS_NEVER)
			credit(inlining, trail->modules[i], cpu_time);
}

void fs_inlining_add_lines(const struct fs_walk *walk, struct fs_stack *stack)
{
	const struct fs_fold *fold = stack->folds, *folds_end = fold + stack->fold_count;
	for (size_t i = 0; i < stack->frame_count; i++) {
		while (fold < folds_end && fold->start + fold->length <= i)
			fold++;
		const struct fs_site *site = walk->steps.items[walk->folding.kept.items[i]].site;
		if (site->with_line && (fold == folds_end || i < fold->start) &&
		    (site->frame->flags & FS_FRAME_INLINED || fs_site_is_its_files(site)))
			stack->frames[i] = site->with_line;
	}
}

static void finish(struct fs_inlining *inlining)
{
	fs_helper_stop(&inlining->helper);
	fs_cleanup_fd(&inlining->table);
	fs_module_unref(fs_take(inlining->module));
}

void fs_inlining_turn(struct fs_inlining *inlining)
{
	struct fs_module *module = inlining->module;
	struct fs_inliner_answer answer;
	enum fs_arrival arrival =
		module ? fs_packet_receive(inlining->helper.socket, &answer, sizeof answer, NULL, 0)
		       : FS_NOTHING_YET;
	if (arrival == FS_NOTHING_YET)
		return;
	answer.problem[sizeof answer.problem - 1] = '\0';
	if (arrival == FS_PEER_GONE || answer.problem[0]) {
		note(inlining, module,
		     fs_error_new(FS_MALFORMED, "%s",
				  arrival == FS_PEER_GONE ? FS_INLINER_NAME " died over its DWARF"
							  : answer.problem));
	} else {
		/* A file that was overwritten meanwhile may have given the table of another. */
		const struct fs_elf *read = fs_module_dwarf_file(module);
		module->inlines.has_table =
			fs_module_is_readable(module) && fs_module_dwarf_file(module) == read;
		module->inlines.table = module->inlines.has_table ? fs_take_fd(&inlining->table) : -1;
	}
	finish(inlining);
}

void fs_inlining_fini(struct fs_inlining *inlining)
{
	if (inlining->module)
		finish(inlining);
}
