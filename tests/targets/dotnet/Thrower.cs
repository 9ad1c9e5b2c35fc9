// Throws as each argument says, and then as each line of its input does. It answers each with "done".
using System;
using System.Collections.Generic;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Threading;
using System.Threading.Tasks;

namespace Shop;

class PaymentDeclined(string message) : Exception(message);

class OutOfStock(string message) : Exception(message);

class Missing<TKey, TValue> : Exception;

static class ThrowHelper
{
    public static void ThrowOutOfStock(int item) => throw new OutOfStock($"item {item}");
}

static class Program
{
    const MethodImplOptions Apart = MethodImplOptions.NoInlining;

    [MethodImpl(Apart)]
    static void Charge(int order) => throw new PaymentDeclined($"order {order} \u001b[31mwas declined 💳");

    [MethodImpl(Apart)]
    static void Refund(int order) => throw new PaymentDeclined(new string('x', 5000));

    [MethodImpl(Apart)]
    static void Find(int order) => throw new Missing<int, List<string[]>>();

    [MethodImpl(Apart)]
    static int Reserve(int item)
    {
        if (item >= 0)
            ThrowHelper.ThrowOutOfStock(item);
        return item;
    }

    [MethodImpl(Apart)]
    static int Measure(string text) => text.Length + 1;

    [MethodImpl(Apart)]
    static int Parse(int order) => int.Parse($"#{order}") + 1;

    [MethodImpl(Apart)]
    static void PassOn(int order)
    {
        try { Charge(order); } catch (PaymentDeclined) { throw; }
    }

    static async Task Ship(int order)
    {
        await Task.Yield();
        throw new TimeoutException($"parcel {order}");
    }

    static async Task Dispatch(int order) => await Ship(order);

    static async Task Deliver(int order) => await Dispatch(order);

    static async Task Connect() => await Task.FromException(new NotSupportedException("never thrown"));

    static void Repeat(int times, Action<int> action)
    {
        for (int i = 0; i < times; i++)
            try { action(i); } catch (Exception) { }
    }

    static void Mixed(int times)
    {
        Repeat(times, Charge);
        Repeat(times, PassOn);
        Repeat(times, Refund);
        Repeat(times, Find);
        Repeat(times, item => Reserve(item));
        Repeat(times, _ => Measure(null));
        Repeat(times, order => Parse(order));
        Repeat(times, order => Deliver(order).GetAwaiter().GetResult());
        Repeat(times, order => _ = Connect());
    }

    // The long messages spread this thread's events over many blocks, which precede those of the pool.
    static void RefundAndAwait(int order)
    {
        Repeat(1, Refund);
        Deliver(order).GetAwaiter().GetResult();
    }

    [MethodImpl(Apart)]
    static void Raise(Exception exception) => throw exception;

    static void Storm(int times, int messageLength)
    {
        var exception = new OutOfStock(new string('x', messageLength));
        Repeat(times, _ => Raise(exception));
    }

    static void Obey(string order)
    {
        var words = order.Split(' ');
        Action<int> action = words[0] switch
        {
            "mixed" => Mixed,
            "awaits" => times => Repeat(times, RefundAndAwait),
            "storm" => times => Storm(times, 10),
            "bulk" => times => Storm(times, 15000),
            "huge" => times => Storm(times, 1000000),
            "charge" => times => Repeat(times, Charge),
            "refund" => times => Repeat(times, Refund),
            "spawn" => times => Repeat(times, _ => System.Diagnostics.Process.Start("sleep", "300")),
            "sleep" => Thread.Sleep,
            _ => Environment.Exit,
        };
        action(int.Parse(words[1]));
        Console.WriteLine("done");
    }

    static void Main(string[] orders)
    {
        Console.WriteLine("ready");
        orders.ToList().ForEach(Obey);
        while (Console.ReadLine() is string order)
            Obey(order);
    }
}
