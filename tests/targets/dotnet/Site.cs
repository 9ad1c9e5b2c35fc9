// A Kestrel site. It prints its URL. /json is framework work; /split burns CPU in known shares.
using System;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Threading.Tasks;
using Microsoft.AspNetCore.Builder;
using Microsoft.Extensions.Hosting;
using Microsoft.Extensions.Logging;
using static System.Runtime.CompilerServices.MethodImplOptions;

namespace Shop;

public class PaymentDeclined(string message, Exception inner) : Exception(message, inner);

public static class Site
{
    static volatile uint sink;

    [MethodImpl(NoInlining)]
    static uint Spin(uint rounds)
    {
        uint value = sink;
        for (uint i = 0; i < rounds; i++)
            value = value * 1664525 + 1013904223;
        return value;
    }

    [MethodImpl(NoInlining)] static void Price() => sink += Spin(150_000);
    [MethodImpl(NoInlining)] static void Tax() => sink += Spin(90_000);
    [MethodImpl(NoInlining)] static void Ship() => sink += Spin(60_000);

    static async Task<string> CheckOutAsync()
    {
        Price();
        await Task.Yield();
        Tax();
        Ship();
        return "paid";
    }

    [MethodImpl(NoInlining)]
    static string Charge(int card)
    {
        try {
            return (100 / card).ToString();
        } catch (DivideByZeroException cause) {
            throw new PaymentDeclined($"card {card} is void", cause); // decline
        }
    }

    static void Main(string[] arguments)
    {
        var builder = WebApplication.CreateBuilder(arguments);
        builder.Logging.ClearProviders();
        var app = builder.Build();
        app.MapGet("/json", () => Enumerable.Range(0, 50).Select(i => new { i, name = "p" + i }).OrderBy(p => p.name).ToList());
        app.MapGet("/split", CheckOutAsync);
        app.MapGet("/charge", (string card) => Charge(int.Parse(card)));
        app.Urls.Add("http://127.0.0.1:0");
        app.Start();
        Console.WriteLine(app.Urls.First());
        app.WaitForShutdown();
    }
}
