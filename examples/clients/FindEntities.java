// Prints the entities of each line of its input, with nothing but Java 17's own library:
//     echo "red Acme boots" | java FindEntities.java http://127.0.0.1:8000
// A real program would read and write the JSON with Jackson or Gson.

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.regex.Pattern;

public class FindEntities {
    // The keys come in this order. Quotes inside a JSON string are escaped, so no word can look like a key.
    static final Pattern ENTITY = Pattern.compile("\"entity_group\":\"(.*?)\",.*?\"start\":(\\d+),\"end\":(\\d+)");

    public static void main(String[] args) throws IOException, InterruptedException {
        var client = HttpClient.newHttpClient();
        var out = new PrintStream(System.out, true, UTF_8);
        var lines = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        for (String text; (text = lines.readLine()) != null; ) {
            // Java's strings count UTF-16 units. Without "offsets", substring would cut the wrong text after an emoji.
            var body = "{\"inputs\": " + quoted(text) + ", \"parameters\": {\"offsets\": \"utf-16\"}}";
            var request = HttpRequest.newBuilder(URI.create(args[0]))
                    .header("Content-Type", "application/json")
                    .POST(HttpRequest.BodyPublishers.ofString(body));
            var key = System.getenv("GLOBALPOINTER_API_KEY");
            if (key != null) request.header("Authorization", "Bearer " + key);

            var response = client.send(request.build(), HttpResponse.BodyHandlers.ofString());
            if (response.statusCode() != 200) throw new IOException(response.body());
            for (var entity = ENTITY.matcher(response.body()); entity.find(); ) {
                int start = Integer.parseInt(entity.group(2)), end = Integer.parseInt(entity.group(3));
                out.println(entity.group(1) + "\t" + text.substring(start, end));
            }
            out.println(response.body());
        }
    }

    static String quoted(String text) {
        var json = new StringBuilder("\"");
        for (char each : text.toCharArray()) {
            json.append(each < ' ' || each == '"' || each == '\\' ? String.format("\\u%04x", (int) each) : each);
        }
        return json.append('"').toString();
    }
}
