package shop;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLong;

/** Works three times as long on prices as on pages, and answers with the CPU time that each has had so far. */
public final class Server {
    private static final ThreadMXBean CLOCK = ManagementFactory.getThreadMXBean();
    private static final AtomicLong PRICING = new AtomicLong(), RENDERING = new AtomicLong();
    private static volatile long sink;

    static long priceBasket(long state, int rounds) {
        for (int i = 0; i < rounds; i++)
            state = (state ^ state >>> 29) * 6364136223846793005L + i;
        return state;
    }

    static long renderPage(long state, int rounds) {
        for (int i = 0; i < rounds; i++)
            state = (state ^ state >>> 31) * 2862933555777941757L + i;
        return state;
    }

    static void handleRequest(HttpExchange exchange) throws IOException {
        String query = exchange.getRequestURI().getQuery();
        int rounds = query == null ? 20000 : Integer.parseInt(query.substring("rounds=".length()));
        rounds += ThreadLocalRandom.current().nextInt(rounds / 2 + 1); // so that it keeps step with no sampler
        long start = CLOCK.getCurrentThreadCpuTime();
        sink = priceBasket(sink, 3 * rounds);
        long middle = CLOCK.getCurrentThreadCpuTime();
        sink = renderPage(sink, rounds);
        long rendering = RENDERING.addAndGet(CLOCK.getCurrentThreadCpuTime() - middle);
        byte[] body = (PRICING.addAndGet(middle - start) + " " + rendering + "\n").getBytes();
        exchange.sendResponseHeaders(200, body.length);
        exchange.getResponseBody().write(body);
        exchange.close();
    }

    public static void main(String[] arguments) throws IOException {
        System.setProperty("sun.net.httpserver.nodelay", "true");
        HttpServer server = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), 64);
        server.createContext("/", Server::handleRequest);
        server.setExecutor(Executors.newFixedThreadPool(2));
        server.start();
        System.out.println(server.getAddress().getPort());
    }
}
