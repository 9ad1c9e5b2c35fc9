#include "agent/inspect/checkup/checkup.h"
#include "agent/inspect/snapshot.h"
#include "common/base/text.h"

#define START_AGENT "start an agent with --pid, --match or --cgroup"

enum {
	FILES_NAMED_MAX = 4,
	STACK_MAX = 1 << 20,
};

/* What the threads' stacks show just now. */
struct survey {
	size_t threads, whole;
	enum fs_stack_end cut_end;
	const char *cut_module;
	FS_ARRAY(const struct fs_module *) stripped;
};

static void fs_cleanup_survey(struct survey *survey)
{
	fs_array_fini(&survey->stripped);
}

static struct fs_error *note_stripped(struct survey *survey, const struct fs_module *module)
{
	FS_ARRAY_EACH(known, &survey->stripped)
		if (*known == module)
			return NULL;
	FS_NEED(fs_array_push(&survey->stripped, module));
	return NULL;
}

static struct fs_error *survey_stacks(struct fs_arena *arena, struct fs_remains *remains,
				      struct survey *survey)
{
	FS_AUTO(walk) struct fs_walk walk = { 0 };
	FS_ARRAY_EACH(thread, &remains->threads) {
		if (!thread->has_registers)
			continue;
		FS_TRY(fs_remains_walk(remains, thread, NULL, &walk));
		/* These ends are those of this snapshot, and say nothing of the program. */
		bool is_whole = walk.end == FS_END_ROOT || walk.end == FS_END_COPY ||
				walk.end == FS_END_DEPTH || walk.end == FS_END_LATE;
		survey->threads++;
		survey->whole += is_whole;
		if (!is_whole) {
			survey->cut_end = walk.end;
			FS_NEED(survey->cut_module = fs_arena_strdup(
					arena, walk.steps.items[walk.steps.count - 1].site->frame->module));
		}
		FS_ARRAY_EACH(step, &walk.steps)
			if (!*step->site->frame->function && step->site->module && step->site->module->elf)
				FS_TRY(note_stripped(survey, step->site->module));
	}
	return NULL;
}

static void check_stacks(struct fs_checks *checks, const struct survey *survey)
{
	if (survey->whole == survey->threads)
		fs_checks_add(checks, "stacks", FS__HEALTH__HEALTHY,
			      "%zu of %zu threads unwind to their root", survey->whole, survey->threads);
	else
		fs_checks_add(
			checks, "stacks", FS__HEALTH__IMPAIRED,
			"%zu of %zu threads unwind to their root; one ends in %s: %s; fix: %s", survey->whole,
			survey->threads, survey->cut_module, fs_stack_end_text(survey->cut_end),
			survey->cut_end == FS_END_NO_RULE
				? "build that code with -fasynchronous-unwind-tables"
				: "see where with 'fleetstack threads'; a JIT compiler needs a perf map");
}

static void check_names(struct fs_checks *checks, const struct survey *survey)
{
	if (!survey->stripped.count) {
		fs_checks_add(checks, "native names", FS__HEALTH__HEALTHY,
			      "each file on its stacks has them");
		return;
	}
	FS_AUTO(buffer) struct fs_buffer list = { 0 };
	bool lacks_id = false;
	for (size_t i = 0; i < FS_MIN(survey->stripped.count, FILES_NAMED_MAX); i++) {
		const struct fs_module *module = survey->stripped.items[i];
		char id[2 * FS_ELF_BUILD_ID_MAX + 1];
		fs_text_hex(id, module->elf->build_id, module->elf->build_id_size);
		fs_buffer_printf(&list, "%s%s (%s%s)", i ? ", " : "", module->name,
				 *id ? "build ID " : "no build ID", id);
		lacks_id |= !*id;
	}
	if (survey->stripped.count > FILES_NAMED_MAX)
		fs_buffer_printf(&list, " and %zu more", survey->stripped.count - FILES_NAMED_MAX);
	checks->failed |= list.failed;
	fs_checks_add(
		checks, "native names", FS__HEALTH__IMPAIRED,
		"stripped: %s; fix: %sinstall the debug package, or run 'fleetstack symbols upload FILE' on "
		"the unstripped build",
		fs_buffer_text(&list), lacks_id ? "link with -Wl,--build-id; then " : "");
}

static void check_crashes(struct fs_checks *checks, pid_t pid, const struct fs_runtime_ops *runtime)
{
	FS_AUTO(buffer) struct fs_buffer status = { 0 };
	const char *state_dir = NULL;
	fs_error_free(fs_proc_read(fs_proc_live_thread(pid), "status", &status));
	/* Any other tracer has made it unreadable. */
	if (fs_proc_status_field(&status, "TracerPid", 10))
		fs_checks_add(checks, "crashes", FS__HEALTH__HEALTHY,
			      "an agent traces it, and sees fatal signals%s and OOM kills",
			      runtime->exits ? ", its runtime's fatal errors" : "");
	else if (fs_failed(fs_checkup_find_core_handler(checks->arena, &state_dir)))
		fs_checks_add(checks, "crashes", FS__HEALTH__IMPAIRED,
			      "no agent traces it and there is no core handler, so none would be seen; "
			      "fix: " START_AGENT);
	else if (runtime->exits)
		fs_checks_add(
			checks, "crashes", FS__HEALTH__IMPAIRED,
			"the core handler sees fatal signals, but its runtime also dies by an exit status; "
			"fix: " START_AGENT);
	else
		fs_checks_add(checks, "crashes", FS__HEALTH__HEALTHY, "the core handler sees fatal signals");
}

static void check_runtime(struct fs_checks *checks, const struct fs_remains *remains, const char *name)
{
	struct fs_application application;
	struct fs_throw_hook hook;
	const struct fs_runtimes *runtimes = &remains->runtimes;
	const char *problem = fs_runtimes_find_problem(runtimes);
	if (problem)
		fs_checks_add(checks, "runtime", FS__HEALTH__IMPAIRED, "%s: %s", name, problem);
	else
		fs_checks_add(checks, "runtime", FS__HEALTH__HEALTHY, "%s", name);
	fs_runtimes_describe(runtimes, &remains->target, &application);
	if (application.name[0])
		fs_checks_add(checks, "application", FS__HEALTH__HEALTHY,
			      "%s%s%s, unless the agent is told otherwise", application.name,
			      application.release[0] ? ", release " : "", application.release);
	struct fs_error *error = runtimes->planner ? fs_checkup_try_bpf() : NULL;
	if (error)
		fs_checks_add_error(checks, "hot stacks", FS__HEALTH__IMPAIRED,
				    fs_error_wrap(error, "they would lack frames of its runtime"));
	if (fs_runtimes_find_listener(runtimes))
		fs_checks_add(checks, "exceptions", FS__HEALTH__HEALTHY, "an agent counts them by default");
	else if (fs_runtimes_find_throw_hook(runtimes, &remains->target, &hook))
		fs_checks_add(checks, "exceptions", FS__HEALTH__HEALTHY,
			      "an agent with --exceptions counts native ones");
}

/* The stacks of an idle program show little of it. */
static struct fs_error *note_program(struct survey *survey, const struct fs_module *program)
{
	bool is_stripped =
		program && program->elf && !program->elf->parts[FS_ELF_SYMTAB].size && !program->debug;
	return is_stripped ? note_stripped(survey, program) : NULL;
}

struct fs_error *fs_checkup_process(struct fs_inspection *inspection, struct fs_checks *checks,
				    Fs__Checkup *checkup)
{
	FS_AUTO(subject) struct fs_subject subject = { 0 };
	FS_AUTO(snapshot) struct fs_snapshot taken = { .stack_max = STACK_MAX };
	checkup->pid = inspection->request->target->pid;
	struct fs_error *error = fs_subject_find(inspection, &subject)
					 ?: fs_snapshot_take(&taken, &subject, inspection->modules);
	if (error && error->code != FS_DENIED)
		return error;
	if (fs_checks_add_error(checks, "access", FS__HEALTH__BROKEN, error))
		return NULL;
	fs_subject_disconnect(&subject);

	struct fs_remains *remains = &taken.remains;
	const struct fs_runtime_ops *first = NULL;
	checkup->pid = (uint32_t)subject.pid;
	FS_NEED((checkup->program = fs_arena_strdup(checks->arena, remains->target.program)) &&
		FS_ARENA_NEW(checks->arena, checkup->runtimes, FS_RUNTIMES_MAX));
	for (size_t i = 0; i < FS_RUNTIMES_MAX; i++) {
		const struct fs_runtime_ops *runtime = remains->runtimes.found[i];
		if (runtime)
			checkup->runtimes[checkup->n_runtimes++] = runtime->name;
		first = first ?: runtime;
	}
	if (!first)
		return fs_subject_ended(&subject);
	FS_AUTO(survey) struct survey survey = { 0 };
	if (checkup->n_runtimes == 1)
		FS_TRY(note_program(&survey, remains->target.executable));
	FS_TRY(survey_stacks(checks->arena, remains, &survey));
	check_runtime(checks, remains, first->name);
	check_stacks(checks, &survey);
	check_names(checks, &survey);
	check_crashes(checks, subject.pid, first);
	return NULL;
}
