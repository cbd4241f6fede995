"""Tells the agent from the user by what each says."""

import re
from collections.abc import Mapping

# Each row has a weight, then phrases in English, Spanish, French, German, Portuguese and Italian.
# Above 0 a phrase is typical of one who serves, and below 0 of one who is served.
_CUES = (
    (3, r"(can|may|could) (i|we) (help|assist)|(i|we) can (help|assist|do for)|can i (do|get) for"
        r"|(help|assist) you (with|today)|(happy|glad|here) to (help|assist)"
        r"|(puedo|podemos) (ayudar|asistir|servir)\w*|(puis-je|peux|pouvons-nous) vous aider"
        r"|(ihnen|dir) (\w+ ){0,2}(helfen|weiterhelfen|behilflich)|für sie tun"
        r"|(posso|podemos) (te |lhe )?ajud\w+|(posso|possiamo) aiutar\w+"),
    (3, r"thanks?( you)? for (calling|contacting|choosing|holding|your patience)|you'?ve reached"
        r"|welcome to|gracias por (llamar|comunicarse|contactar|su llamada)|bienvenid[oa] a"
        r"|merci (d'avoir (appelé|contacté)|(de|pour) votre appel)|bienvenue (chez|à)"
        r"|für ihren anruf|willkommen bei|obrigad[oa] por (ligar|entrar em contato)|bem-vind[oa]"
        r"|grazie per aver chiamato"),
    (3, r"(call|line) (is|may be|will be) (being )?(recorded|monitored)|recorded line"
        r"|(i'?m|i am|this is) (\w+ ){0,3}(virtual|automated|digital|ai) (assistant|agent)"
        r"|(soy|sou) (\w+ ){0,3}as+istente virtual|assistante? virtuel\w*"
        r"|virtueller? assistent\w*"),
    (2, r"anything else (i|we|you|for|today)|(there|be) anything else|algo más|autre chose"
        r"|sonst noch|noch etwas für|mais alguma coisa|algo mais|qualcos'altro"),
    (2, r"calling (you )?(from|on behalf)|is (this|now) a good time|am i speaking (with|to)"
        r"|le llam(o|amos) de|je vous appelle de|ich rufe (im auftrag|von)"),
    (1.5, r"(would|do) you (like|prefer)|works? (best )?for you|you'?re (welcome|all set)"
          r"|le gustaría|desea|souhaitez-vous|möchten sie|você gostaria|deseja|desidera"),
    (1.5, r"your (\w+ ){0,2}(account|address|appointment|balance|booking|card|date of birth|email"
          r"|name|number|order|payment|refund|request|reservation)"
          r"|su (cuenta|cita|nombre|número|pedido|reserva|tarjeta|dirección)"
          r"|votre (compte|commande|nom|numéro|carte|adresse|rendez-vous|réservation)"
          r"|ihre?n? (konto|bestellung|namen?|\w*nummer|karte|adresse|termin)"
          r"|s(eu|ua) (conta|nome|número|pedido|cartão|endereço|cpf)"),
    (1, r"let me (check|look|see|pull|transfer)|one (moment|second)|please hold|i apologi[sz]e"
        r"|for you|un momento|un instant|einen moment|um momento"),
    (-2, r"i('?d| would) like to|i (need|want|wanted) (to|an?)|i('m| am) (trying|looking) (to|for)"
         r"|i was (wondering|charged)|quisiera|quiero|necesito|me gustaría|je voudrais|j'aimerais"
         r"|j'ai besoin|ich (möchte|brauche|hätte gerne?)|eu (gostaria|quero|queria|preciso)"
         r"|vorrei"),
    (-2, r"my (\w+ ){0,2}(accounts?|address|appointment|balance|bill|booking|card|email|flight"
         r"|number|order|package|password|payment|refund|reservation|subscription)"
         r"|mi (cuenta|cita|pedido|reserva|tarjeta|factura|dirección)"
         r"|m(on|a) (compte|commande|carte|colis|facture|rendez-vous|réservation)"
         r"|meine?n? (konto|bestellung|karte|rechnung|termin|paket)"
         r"|m(eu|inha) (conta|pedido|cartão|fatura|reserva)"),
    (-3, r"(can|could) you (please )?(help|send) me|(for|all) your help|not interested|i lost"
         r"|(speak|talk) (to|with) a (real )?(human|person|manager)|who('s| is) (this|calling)"
         r"|that('s| is| was|'ll be| will be) (all|everything)|all i need(ed)?"
         r"|eso es todo|c'est tout|das (war|wäre|ist) alles|(é|era) só isso"),
)  # fmt: skip
_PATTERNS = [(weight, re.compile(rf"\b(?:{phrases})\b")) for weight, phrases in _CUES]
_MOST_USES = 3
_OPENING_WORDS = 5
"""A first utterance this long is a greeting. A bare "Hello?" comes from someone who was called."""
_CLEAR_LEAD = 4


def agent_by_wording(texts: Mapping[str, str], opener: str, opening: str) -> str | None:
    """Which of two voices is the agent, if only one of them talks like it."""
    scores = {voice: _score(text) for voice, text in texts.items()}
    scores[opener] += len(opening.split()) >= _OPENING_WORDS
    user, agent = sorted(scores, key=scores.__getitem__)
    clear = scores[agent] - scores[user] >= _CLEAR_LEAD and scores[agent] > 3 * max(scores[user], 0)
    return agent if clear else None


def _score(text: str) -> float:
    text = re.sub(r"[^\w'-]+", " ", text.lower().replace("’", "'"))
    return sum(weight * min(len(cue.findall(text)), _MOST_USES) for weight, cue in _PATTERNS)
