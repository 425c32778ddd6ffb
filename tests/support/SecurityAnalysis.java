import java.util.Map;
import org.apache.lucene.analysis.TokenStream;
import org.apache.lucene.analysis.standard.StandardTokenizer;
import org.elasticsearch.index.analysis.TokenFilterFactory;
import org.elasticsearch.index.analysis.TokenizerFactory;
import org.elasticsearch.indices.analysis.AnalysisModule.AnalysisProvider;
import org.elasticsearch.plugins.AnalysisPlugin;
import org.elasticsearch.plugins.Plugin;

/**
 * The index that stores API keys defines an e-mail analyzer whose tokenizer and filters the Maven build lacks.
 * No test searches e-mail addresses, so stubs are enough for the server to issue and verify real keys.
 */
public class SecurityAnalysis extends Plugin implements AnalysisPlugin {
    record IdentityFilter(String name) implements TokenFilterFactory {
        public TokenStream create(TokenStream tokens) {
            return tokens;
        }
    }

    public Map<String, AnalysisProvider<TokenFilterFactory>> getTokenFilters() {
        AnalysisProvider<TokenFilterFactory> identity = (index, environment, name, settings) -> new IdentityFilter(name);
        return Map.of("pattern_capture", identity, "unique", identity);
    }

    public Map<String, AnalysisProvider<TokenizerFactory>> getTokenizers() {
        return Map.of(
            "uax_url_email",
            (index, environment, name, settings) -> TokenizerFactory.newFactory(name, StandardTokenizer::new));
    }
}
