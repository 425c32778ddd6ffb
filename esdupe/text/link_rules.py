"""The rules of link canonicalisation, as data. They are stored format: a change needs a new format version.

Every pattern is a regular expression that must match its whole subject. Subjects have no scheme, no
trailing slash and a normalised host.
"""

from typing import NamedTuple


class SiteRules(NamedTuple):
    """The rules of one host."""

    # Pairs of a path pattern and a link template. The fields of a template are named groups or query
    # parameters, and the first pair that can fill all of them applies. The group `name` is lower-cased.
    items: tuple[tuple[str, str], ...] = ()
    item_parameters: tuple[str, ...] = ()  # the only parameters that are kept when an item matches
    tracking_parameters: str = ""  # space-separated names that are dropped when no item matches
    case_insensitive_path: str = ""  # a pattern for paths that are lower-cased when no item matches
    keeps_fragment: bool = False


# Removed from the start of a host, unless only a top-level domain would remain.
IGNORED_SUBDOMAINS = r"www\d?|m|mobile|amp"

# Pairs of a host pattern and its replacement.
HOST_ALIASES = (
    (r"(?:twitter|fxtwitter|vxtwitter|fixupx|fixvx)\.com", "x.com"),
    (r"music\.youtube\.com|youtube-nocookie\.com", "youtube.com"),
    (r"(?:web|mbasic|touch|business|free|l|lm|[a-z]{2}-[a-z]{2})\.facebook\.com|fb\.com", "facebook.com"),
    (r"instagr\.am|ddinstagram\.com", "instagram.com"),
    (r"threads\.net", "threads.com"),
    (r"(?:old|new|np|i|sh)\.reddit\.com", "reddit.com"),
    (r"telegram\.(?:me|dog)", "t.me"),
    (r"vk\.ru|vkontakte\.ru|vkvideo\.ru|away\.vk\.com", "vk.com"),
    (r"[a-z]{2}\.linkedin\.com", "linkedin.com"),
    (r"([a-z-]+)\.(?:m|zero)\.(wik(?:ipedia|imedia|tionary|iquote|isource|inews|ibooks)\.org)", r"\1.\2"),
    (r"(?:edition|us)\.cnn\.com", "cnn.com"),
    (r"bbc\.co\.uk", "bbc.com"),
)

_GOOGLE = r"google\.(?:com?\.)?[a-z]{2,3}"

# Pairs of a pattern for host and path, and the parameters that may hold the target.
REDIRECTORS = (
    (r"facebook\.com/(?:l\.php|flx/warn)", ("u",)),
    (r"facebook\.com/plugins/(?:post|video)\.php", ("href",)),
    (r"l\.(?:instagram\.com|messenger\.com|threads\.(?:net|com)|wl\.co)(?:/l(?:\.php)?)?", ("u",)),
    (rf"(?:(?:news|maps|images)\.)?{_GOOGLE}/(?:news/)?url", ("url", "q")),
    (r"googleadservices\.com/pagead/aclk|adclick\.g\.doubleclick\.net/pcs/click", ("adurl",)),
    (r"youtube\.com/redirect", ("q",)),
    (r"[\w.-]+\.safelinks\.protection\.(?:outlook\.com|office365\.us)(?:/.*)?", ("url",)),
    (r"vk\.com/away(?:\.php)?", ("to",)),
    (r"ok\.ru/dk", ("st.link",)),
    (r"(?:[\w-]+\.)?seznam\.cz/(?:r|redir|redirect)", ("url",)),
    (r"linkedin\.com/(?:redir/redirect|safety/go)", ("url",)),
    (r"out\.reddit\.com(?:/.*)?", ("url",)),
    (r"tiktok\.com/link(?:/v2)?", ("target",)),
    (r"go\.bsky\.app/redirect", ("u",)),
    (r"t\.me/iv", ("url",)),
    (r"t\.umblr\.com/redirect", ("z",)),
    (r"duckduckgo\.com/l", ("uddg",)),
    (r"bing\.com/news/apiclick\.aspx", ("url",)),
    (r"(?:slack-redir\.net/link|disq\.us/url|getpocket\.com/redirect|medium\.com/r)", ("url",)),
    (r"forbes\.com/forbes/welcome", ("toURL",)),
    (r"steamcommunity\.com/linkfilter", ("u", "url")),
)

# Patterns for host, path and query, whose only group is the target.
EMBEDDED_TARGETS = (
    r"(?:[\w-]+\.)?(?:cdn\.ampproject\.org|bing-amp\.com)/(?:[cvi]|wp)/(?:s/)?(.+)",
    rf"{_GOOGLE}/amp/(?:s/)?(.+)",
    r"(?:href\.li|anonym\.to)\?(.+)",
    r"urldefense\.com/v3/__(.+?)__;.*",
)

# Pairs of a path pattern and its replacement, for hosts that are not in SITES. The look-aheads require
# a digit or hyphen, as in the path of an article, so that /tag/amp stays.
AMP_PATHS = (
    (r"(?=.*[\d-])(.*?)(?:/platform)?/amp(/.*|)", r"\1\2"),
    (r"(.+)[.,]amp(\.html?|)", r"\1\2"),
)

# Shorteners, whose links are truncated if they have no path.
SHORTENER_HOSTS = (
    "t.co",
    "bit.ly",
    "goo.gl",
    "ow.ly",
    "fb.me",
    "buff.ly",
    "dlvr.it",
    "ift.tt",
    "tinyurl.com",
)

# Patterns for parameter names that never identify content. Case is ignored.
TRACKING_NAMES = (
    r"(?:utm|mtm|pk|hsa|itm|dop|oly|vero|bsft|sfmc|gad|guce)_.*|soc_(?:src|trk)",
    r"(?:ns|ga)_(?:source|medium|campaign|content|term|mchannel|linkname|fee)",
    r"__(?:cft|tn|xts)_.*|ml_subscriber(?:_hash)?",
    r"(?:fb|g|d|y|ys|tw|tt|szn)clid|msclkid|[gw]braid|gclsrc|srsltid|rb_clickid|li_fat_id|mkt_tok|_openstat",
    r"mc_[ce]id",
    r"igsh(?:id)?|igsi|mibextid|sfnsn|fb_(?:ref|source|action_ids|action_types)|ref_(?:src|url)|__twitter_impression",
    r"_ga|_gl|_hs(?:enc|mi)|__hs(?:tc|sc|fp)|hsctatracking|guccounter|wt[._](?:mc(?:_id)?|nav|z?mc|tsrc)",
    r"at_(?:medium|campaign\w*|custom\d|link_\w+|ptr_name|format|bbc_team)|xtor|cmpid|ocid|ncid|mbid|s_cid|ito",
    r"smid|smtyp|smprod|wpisrc|wpmm|wpmk|hpid|ftag|ecmp|mtrref|sr_share|echobox|taid|ampcid|can_id",
    r"amp_(?:js_v|gsa|tf|ct)|usqp|aoh|ampshare|_?amp|isamp",
)

# Patterns for `name=value`, for names that identify content on some sites. Case is ignored.
TRACKING_PAIRS = (
    r"(?:ref|refer+er|source|src|from|via|cmp|cid|mod|share|origin|partner|ana|xid)="
    r"(?:rss\w*|feed|atom|twitter\w*|tw|twt|fb|facebook\w*|instagram|linkedin|telegram|whatsapp|reddit|social\w*"
    r"|share\w*|newsletter|e?mail|homepage|hp)(?:[_.-].*)?",
    r"refer+er=(?:https?(?::|%3a).*)?",
    r"(?:output|outputtype|format|view|type)=amp",
)

_YOUTUBE_VIDEO = "youtube.com/watch?v={v}"
_FACEBOOK_VIDEO = "facebook.com/watch?v={v}"
_FACEBOOK_PHOTO = "facebook.com/photo?fbid={fbid}"
_REDDIT_POST = r"(?:/(?:r|u|user)/[^/]+)?/(?:comments|gallery)/(?P<name>\w+)"

SITES = {
    "youtube.com": SiteRules(
        items=(
            (r"/watch(?:_popup)?", _YOUTUBE_VIDEO),
            (r"/(?:playlist|watch|embed/videoseries)", "youtube.com/playlist?list={list}"),
            (r"/(?:shorts|live|embed|v|e|watch)/(?!videoseries|live_stream)(?P<v>[\w-]+)", _YOUTUBE_VIDEO),
            (r"/@(?P<name>[^/]+)(?:/featured)?", "youtube.com/@{name}"),
        ),
        item_parameters=("lc",),
        tracking_parameters="si is feature pp t app ab_channel sub_confirmation",
    ),
    "youtu.be": SiteRules(items=((r"/(?P<v>[\w-]+)(?:&.*)?", _YOUTUBE_VIDEO),)),
    "x.com": SiteRules(
        items=(
            (
                r"(?:#!)?/(?:\w+|i/web)/status(?:es)?/(?P<id>\d+)(?:/(?:photo|video)(?:/\d)?)?",
                "x.com/i/status/{id}",
            ),
            (r"(?:#!)?/@?(?!search$|share$)(?P<name>\w+)", "x.com/{name}"),
        ),
        tracking_parameters="s t src lang mx prefetchTimestamp",
    ),
    "facebook.com": SiteRules(
        items=(
            (r"/groups/[^/]+/(?:posts|permalink)/(?P<id>\d+)", "facebook.com/{id}"),
            (r"/[^/]+/posts/(?:[^/]+/)?(?P<id>\d+|pfbid\w+)(?::\d+)?", "facebook.com/{id}"),
            (r"/(?:permalink|story)\.php", "facebook.com/{story_fbid}"),
            (r"/(?:watch(?:/live)?|video\.php|video/video\.php)", _FACEBOOK_VIDEO),
            (r"/(?:reel|[^/]+/videos(?:/[^/]+)?)/(?P<v>\d+)", _FACEBOOK_VIDEO),
            (r"/photo(?:\.php)?", _FACEBOOK_PHOTO),
            (r"/[^/]+/photos(?:/[^/]+)?/(?P<fbid>\d+)", _FACEBOOK_PHOTO),
            (r"/events/(?:s/[^/]+/)?(?P<id>\d+)", "facebook.com/events/{id}"),
            (r"/profile\.php|/(?:people|pages)/[^/]+/(?P<id>\d+)", "facebook.com/{id}"),
        ),
        item_parameters=("comment_id", "reply_comment_id"),
        case_insensitive_path=r"/(?!pfbid)[\w.-]+",
        tracking_parameters="rdid share_url ref fref hc_ref hc_location refsrc _rdr _rdc locale extid "
        "paipv eav acontext notif_id notif_t wtsid",
    ),
    "fb.watch": SiteRules(items=((r"/(?P<id>[\w-]+)", "fb.watch/{id}"),)),
    "instagram.com": SiteRules(
        items=(
            (
                r"(?:/(?!share/)[\w.]+)?/(?:p|reels?|tv)/(?P<id>[\w-]+)(?:/embed(?:/captioned)?)?",
                "instagram.com/p/{id}",
            ),
            (r"(?:/_u)?/(?P<name>[\w.]+)", "instagram.com/{name}"),
        ),
        tracking_parameters="hl",
    ),
    "threads.com": SiteRules(
        items=((r"/(?:@[\w.]+/post|t)/(?P<id>[\w-]+)(?:/media)?", "threads.com/t/{id}"),),
        tracking_parameters="xmt slof hl",
    ),
    "tiktok.com": SiteRules(
        items=(
            (
                r"/(?:@[^/]*/(?:video|photo)|v|embed(?:/v2)?|share/video)/(?P<id>\d+)(?:\.html)?",
                "tiktok.com/@/video/{id}",
            ),
            (r"/@(?P<name>[\w.]+)", "tiktok.com/@{name}"),
        ),
        tracking_parameters="is_from_webapp is_copy_url sender_device sender_web_id web_id _r _t lang",
    ),
    "reddit.com": SiteRules(
        items=(
            (_REDDIT_POST + r"/[^/]*/(?P<comment>\w+)", "reddit.com/comments/{name}/comment/{comment}"),
            (_REDDIT_POST + r"(?:/[^/]+)?", "reddit.com/comments/{name}"),
            (r"/r/(?P<name>\w+)", "reddit.com/r/{name}"),
            (r"/u(?:ser)?/(?P<name>[\w-]+)", "reddit.com/user/{name}"),
        ),
        tracking_parameters="share_id rdt ref ref_source",
    ),
    "redd.it": SiteRules(items=((r"/(?P<name>\w+)", "reddit.com/comments/{name}"),)),
    "t.me": SiteRules(
        items=(
            (r"/joinchat/(?P<id>[\w-]+)", "t.me/+{id}"),
            (r"(?:/s)?/(?P<name>\w{4,})/(?P<id>\d+)", "t.me/{name}/{id}"),
            (r"(?:/s)?/(?!proxy$|socks$|share$)(?P<name>\w{4,})", "t.me/{name}"),
        ),
        item_parameters=("comment", "start", "startapp"),
        tracking_parameters="single embed",
    ),
    "web.telegram.org": SiteRules(
        items=((r"(?:/[akz])?#@(?P<name>\w+)", "t.me/{name}"),), keeps_fragment=True
    ),
    "vk.com": SiteRules(
        items=(
            (r"/[\w.]+", "vk.com/{w}"),
            (r"/(?P<id>(?:wall|video|photo|clip)-?\d+_\d+)", "vk.com/{id}"),
        ),
        item_parameters=("reply",),
        tracking_parameters="from",
    ),
    "linkedin.com": SiteRules(
        items=(
            (
                r"/(?:posts/[^/]*[_-]activity-|feed/update/urn:li:activity:)(?P<id>\d+)(?:-[\w-]+)?",
                "linkedin.com/feed/update/urn:li:activity:{id}",
            ),
        ),
        tracking_parameters="trk trackingId refId lipi rcm originalSubdomain",
    ),
    "open.spotify.com": SiteRules(
        items=(
            (
                r"(?:/intl-[\w-]+|/embed)?/(?P<id>(?:track|album|artist|playlist|episode|show)/\w+)",
                "open.spotify.com/{id}",
            ),
        ),
        tracking_parameters="si",
    ),
    "cnn.com": SiteRules(items=((r"/cnn(?P<id>/\d{4}/.+)", "cnn.com{id}"),), tracking_parameters="sr iid"),
    "github.com": SiteRules(),  # listed so that AMP_PATHS does not apply
    "mega.nz": SiteRules(keeps_fragment=True),
}

# Space-separated parameter names that are tracking on one domain and its subdomains only.
TRACKING_NAMES_BY_DOMAIN = {
    "nytimes.com": "_r mcubz action pgtype region module clickSource rref contentCollection emc nl nlid ref "
    "referringSource unlocked_article_code version contentPlacement partner hp",
    "washingtonpost.com": "tid itid noredirect pwapi_token postshare",
    "wapo.st": "tid",
    "wsj.com": "mod st reflink tesla",
    "theguardian.com": "CMP",
    "reuters.com": "il feedType feedName",
    "huffingtonpost.com": "section",
    "bloomberg.com": "sref srnd leadSource",
    "medium.com": "source sk",
    "substack.com": "r s triedRedirect showWelcomeOnShare",
    "google.com": "usp ved ei",
    "msn.com": "cvid ei pc",
}
