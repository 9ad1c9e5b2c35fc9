#include "aggregator/signature/dotnet_rules.h"

#include <stdio.h>

#include "common/base/text.h"

/* A change to any list here changes fingerprints: raise FS_RULES_VERSION with it. */
// clang-format off
static const char *const framework_assemblies[] = {
	"System.*", "mscorlib.dll", "netstandard.dll", "FSharp.Core.dll", "Microsoft.AspNetCore.*",
	"Microsoft.Extensions.*", "Microsoft.EntityFrameworkCore.*", "Microsoft.Data.*", "Microsoft.CSharp.dll",
	"Microsoft.VisualBasic.*", "Microsoft.Win32.*", "Microsoft.Net.*", "Microsoft.JSInterop.*", NULL,
};

/* A program's assembly holds such code too: precompiled instances of generics, and the compiler's helpers. */
static const char *const framework_methods[] = { "System.*", "<PrivateImplementationDetails>*", NULL };

static const char *const runtime_modules[] = {
	"libcoreclr.so", "libclrjit.so", "libclrgc*.so", "libcoreclrtraceptprovider.so", "libSystem.*.so",
	"libhostfxr.so", "libhostpolicy.so", "dotnet", NULL,
};

static const char *const plumbing_methods[] = {
	"System.Runtime.EH.*", "System.Runtime.ExceptionServices.*", "System.Runtime.CompilerServices.*",
	"System.Environment.*FailFast*", "System.Diagnostics.Debug*", "System.Diagnostics.Trace*", NULL,
};

static const char *const wrapper_classes[] = {
	"*ThrowHelper", "*ThrowHelpers", "Throw", "Guard", "Guards", "GuardClause*", "GuardAgainst*", "Ensure",
	"Require", "Requires", "Assert", "Check", "Precondition", "Preconditions", NULL,
};

static const char *const wrapper_methods[] = {
	"Throw", "Throw[[:upper:]_]*", "Rethrow", "Rethrow[[:upper:]_]*", "FailFast", "Die", "Fatal", "Panic", NULL,
};

static const char *const wrapper_exceptions[] = {
	"System.AggregateException", "System.Reflection.TargetInvocationException",
	"System.TypeInitializationException", NULL,
};
// clang-format on

bool fs_frame_is_dotnet(const struct fs_frame *frame)
{
	return fs_equal(frame->runtime, "dotnet");
}

/* The name of a dynamic method often holds a counter, as lambda_method12 does. */
static bool is_generated(const struct fs_frame *frame)
{
	return frame->function[0] == '[' || frame->module[0] == '[';
}

const char *fs_dotnet_skip_reason(const struct fs_frame *frame)
{
	if (is_generated(frame))
		return "code that .NET generated";
	return fs_matches_any(framework_assemblies, frame->module) ||
			       fs_matches_any(framework_methods, frame->function)
		       ? "part of the .NET framework"
		       : NULL;
}

const char *fs_dotnet_native_skip_reason(const struct fs_frame *frame)
{
	return fs_matches_any(runtime_modules, frame->module) ? "part of the .NET runtime" : NULL;
}

/* Cuts the last part off a dotted name, and returns it without its type parameters. */
static const char *take_last_part(char *name)
{
	char *part = name + strlen(name);
	for (size_t depth = 0; part > name && (depth || part[-1] != '.'); part--) {
		depth += part[-1] == '>';
		if (depth && part[-1] == '<' && --depth == 0)
			part[-1] = '\0';
	}
	if (part > name)
		part[-1] = '\0';
	return part;
}

const char *fs_dotnet_wrapper_role(const char *method)
{
	char name[FS_FUNCTION_MAX + 1];
	snprintf(name, sizeof name, "%s", method);
	const char *own = take_last_part(name);
	bool wraps = fs_matches_any(wrapper_methods, own) ||
		     (*own && own != name && fs_matches_any(wrapper_classes, take_last_part(name)));
	return wraps ? "the program's way to check and fail" : NULL;
}

bool fs_dotnet_is_plumbing(const struct fs_frame *frame)
{
	return is_generated(frame) || (frame->flags & FS_FRAME_MACHINERY) ||
	       fs_matches_any(plumbing_methods, frame->function) || fs_dotnet_wrapper_role(frame->function);
}

bool fs_dotnet_type_only_wraps(const char *type)
{
	return fs_matches_any(wrapper_exceptions, type);
}
