// A site whose requests compile a chain of if/else-if, one round of four methods for each branch. It prints its URL.
using System;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Text;
using System.Threading.Tasks;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Http;
using Microsoft.Extensions.Hosting;
using Microsoft.Extensions.Logging;

namespace Rules;

record Branch(int Value, Branch Else);

// The methods of a real compiler are too large to be inlined.
class Compiler
{
    readonly StringBuilder code = new();

    [MethodImpl(MethodImplOptions.NoInlining)]
    public int CompileStatement(Branch branch)
    {
        if (branch != null)
            CompileIf(branch);
        return code.Append(';').Length;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    void CompileIf(Branch branch)
    {
        code.Append("if (x == ").Append(branch.Value).Append(") hit();");
        CompileElse(branch.Else);
        code.Append('\n');
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    void CompileElse(Branch branch)
    {
        code.Append(" else ");
        CompileBlock(branch);
        code.Append(' ');
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    void CompileBlock(Branch branch)
    {
        code.Append('{');
        CompileStatement(branch);
        code.Append('}');
    }
}

static class Site
{
    [MethodImpl(MethodImplOptions.NoInlining)]
    static Task ServeRule(HttpContext context)
    {
        Branch chain = null;
        for (int i = int.Parse(context.Request.Query["branches"]); i > 0; i--)
            chain = new Branch(i, chain);
        return context.Response.WriteAsync($"{new Compiler().CompileStatement(chain)}\n");
    }

    static void Main(string[] arguments)
    {
        var builder = WebApplication.CreateBuilder(arguments);
        builder.Logging.ClearProviders();
        var app = builder.Build();
        app.MapGet("/rule", ServeRule);
        app.Urls.Add("http://127.0.0.1:0");
        app.Start();
        Console.WriteLine(app.Urls.First());
        app.WaitForShutdown();
    }
}
