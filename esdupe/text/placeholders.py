"""Texts that platforms and collectors put in place of a post. Each is spelled as `clean_texts` returns it."""

_REDDIT = """
deleted
removed
deleted by user
removed by reddit
removed by moderator
unavailable
comment deleted by user
comment removed by moderator
removed by reddit on account of violating the content policy
this post was mass deleted and anonymized with redact
this post contains content not supported on old reddit click here to view the full post
"""
_FACEBOOK = """
post with no description
this is a re share of a post
this content isnt available
this content isnt available right now
this content isnt available at the moment
this content is no longer available
this content isnt available right now when this happens its usually because the owner only shared it with \
a small group of people changed who can see it or its been deleted
attachment unavailable
timeline photos
mobile uploads
tento obsah ted neni dostupny
tento obsah neni momentalne dostupny
tento obsah momentalne neni dostupny
tento obsah neni dostupny
obsah ted neni dostupny
priloha neni dostupna
tento obsah nie je momentalne k dispozicii
tento obsah momentalne nie je k dispozicii
tento obsah nie je momentalne dostupny
tento obsah momentalne nie je dostupny
tento obsah nie je k dispozicii
dieser inhalt ist momentan nicht verfugbar
"""
_AD_LIBRARY = """
product brand
product name
product description
product name product brand
product brand product name
product name product description
product name product brand product description
product brand product name product description
this content was removed because it didnt follow our advertising standards
this ad was run by an account or page we later disabled for not following our advertising standards
"""
_WHATSAPP = """
media omitted
image omitted
video omitted
audio omitted
sticker omitted
gif omitted
document omitted
contact card omitted
video note omitted
this message was deleted
this message was deleted by an admin
this message was edited
you deleted this message
waiting for this message
waiting for this message this may take a while
missed voice call
missed video call
media vynechana
media byla vynechana
media vynechany
obrazek vynechan
video vynechano
tato zprava byla odstranena
tato zprava byla smazana
tuto zpravu jste odstranili
tuto zpravu jste smazali
media vynechane
media su vynechane
tato sprava bola odstranena
tato sprava bola vymazana
tuto spravu ste odstranili
medien ausgeschlossen
diese nachricht wurde geloscht
multimedia omitido
se elimino este mensaje
medias omis
ce message a ete supprime
"""
_TELEGRAM = """
mediamessage
this message is not supported by your version of telegram
this message couldnt be displayed on your device due to copyright infringement
this channel cant be displayed because it violated local laws
this channel cant be displayed because it violated telegrams terms of service
please open telegram to view this post
file not included change data exporting settings to download
"""
_X = """
this tweet is unavailable
this post is unavailable
this tweet has been deleted
this tweet was deleted by the tweet author
this post was deleted by the post author
this tweet is from a suspended account
this post is from a suspended account
this tweet is from an account that no longer exists
this post is from an account that no longer exists
this tweet is unavailable learn more
this post is unavailable learn more
this tweet was deleted by the tweet author learn more
this post was deleted by the post author learn more
this tweet is from a suspended account learn more
this post is from a suspended account learn more
account is temporarily unavailable because it violates the twitter media policy learn more
tento tweet neni dostupny
tento prispevek neni dostupny
tento prispevok nie je dostupny
"""
_OTHER = """
deleted video
private video
video unavailable
message deleted
message retracted
original message was deleted
this comment has been deleted
this comment has been removed
this comment has been removed by the author
this comment has been removed by a blog administrator
this post has been deleted
this post has been removed
no text
no title
no description
no caption
no content
object object
smazano
odstraneno
odstranene
vymazane
bez popisu
komentar byl smazan
komentar byl odstranen
prispevek byl smazan
prispevek byl odstranen
tento komentar byl smazan
tento komentar byl odstranen
tento prispevek byl smazan
tento prispevek byl odstranen
komentar bol odstraneny
prispevok bol odstraneny
tento komentar bol odstraneny
tento prispevok bol odstraneny
"""

PLACEHOLDER_TEXTS = frozenset(
    text
    for texts in (_REDDIT, _FACEBOOK, _AD_LIBRARY, _WHATSAPP, _TELEGRAM, _X, _OTHER)
    for text in texts.strip().splitlines()
)
